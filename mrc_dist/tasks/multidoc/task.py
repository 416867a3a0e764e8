from mrc_dist.tasks.interface import Task
from mrc_dist.tasks.multidoc.collator import MultidocCollator
from mrc_dist.tasks.multidoc.decoder import MultidocDecoder
from mrc_dist.tasks.multidoc.formats import MultidocFiles
from mrc_dist.tasks.multidoc.preparer import MultidocPreparer
from mrc_dist.tasks.multidoc.scorer import MultidocScorer

TASK = Task(MultidocPreparer, MultidocCollator, MultidocDecoder, MultidocScorer(), MultidocFiles())
