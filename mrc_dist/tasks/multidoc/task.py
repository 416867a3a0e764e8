from mrc_dist.tasks.inputs.choice import by_input
from mrc_dist.tasks.interface import Task
from mrc_dist.tasks.multidoc.collator import TokenCollator, WordCollator
from mrc_dist.tasks.multidoc.decoder import MultidocDecoder
from mrc_dist.tasks.multidoc.formats import MultidocFiles
from mrc_dist.tasks.multidoc.preparer import MultidocPreparer
from mrc_dist.tasks.multidoc.scorer import MultidocScorer

TASK = Task(
    MultidocPreparer,
    by_input(WordCollator, TokenCollator),
    MultidocDecoder,
    MultidocScorer(),
    MultidocFiles(),
)
