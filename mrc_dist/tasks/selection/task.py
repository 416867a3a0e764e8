from mrc_dist.tasks.interface import Task
from mrc_dist.tasks.selection.collator import SelectionCollator
from mrc_dist.tasks.selection.decoder import SelectionDecoder
from mrc_dist.tasks.selection.formats import SelectionFiles
from mrc_dist.tasks.selection.preparer import SelectionPreparer
from mrc_dist.tasks.selection.scorer import SelectionScorer

TASK = Task(
    SelectionPreparer, SelectionCollator, SelectionDecoder, SelectionScorer(), SelectionFiles()
)
