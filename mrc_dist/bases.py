"""The classes that a user's own model may extend. docs/extending.md says what stays as it is."""

from mrc_dist.tasks.extractive.models.qass import Qass
from mrc_dist.tasks.multidoc.models import WordReader
from mrc_dist.tasks.opinion.models.stacked import Stacked
from mrc_dist.tasks.selection.models.siamese import Siamese

__all__ = ["Qass", "Siamese", "Stacked", "WordReader"]
