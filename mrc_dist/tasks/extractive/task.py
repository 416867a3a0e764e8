from mrc_dist.tasks.extractive.collator import ExtractiveCollator
from mrc_dist.tasks.extractive.decoder import ExtractiveDecoder
from mrc_dist.tasks.extractive.formats import ExtractiveFiles
from mrc_dist.tasks.extractive.preparer import preparer_for
from mrc_dist.tasks.extractive.scorer import ExtractiveScorer
from mrc_dist.tasks.interface import Task

TASK = Task(
    preparer_for, ExtractiveCollator, ExtractiveDecoder, ExtractiveScorer(), ExtractiveFiles()
)
