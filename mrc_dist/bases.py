"""The classes that a user's own model may extend. docs/extending.md says what stays as it is."""

from mrc_dist.tasks.extractive.heads import Qass
from mrc_dist.tasks.multidoc.embedding import WordReader
from mrc_dist.tasks.opinion.stacked import Stacked
from mrc_dist.tasks.selection.siamese import Siamese

__all__ = ["Qass", "Siamese", "Stacked", "WordReader"]
