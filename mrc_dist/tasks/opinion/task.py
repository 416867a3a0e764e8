from mrc_dist.tasks.interface import Task
from mrc_dist.tasks.opinion.collator import OpinionCollator
from mrc_dist.tasks.opinion.decoder import OpinionDecoder
from mrc_dist.tasks.opinion.formats import OpinionFiles
from mrc_dist.tasks.opinion.preparer import OpinionPreparer
from mrc_dist.tasks.opinion.scorer import OpinionScorer

TASK = Task(OpinionPreparer, OpinionCollator, OpinionDecoder, OpinionScorer(), OpinionFiles())
