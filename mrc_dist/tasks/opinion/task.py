from mrc_dist.tasks.inputs.choice import by_input
from mrc_dist.tasks.interface import Task
from mrc_dist.tasks.opinion.collator import TokenCollator, WordCollator
from mrc_dist.tasks.opinion.decoder import OpinionDecoder
from mrc_dist.tasks.opinion.formats import OpinionFiles
from mrc_dist.tasks.opinion.preparer import OpinionPreparer, WordPreparer
from mrc_dist.tasks.opinion.scorer import OpinionScorer

TASK = Task(
    preparer=by_input(WordPreparer, OpinionPreparer),
    collator=by_input(WordCollator, TokenCollator),
    decoder=OpinionDecoder,
    scorer=OpinionScorer(),
    files=OpinionFiles(),
)
