"""`auto` with tiny models, whose answers mean nothing."""

from mrc_dist.auto.fit import Fit
from mrc_dist.exports import of_auto
from mrc_dist.saved_models.auto import Parts
from scripts.gpu_check.encoders import TINY, save_encoder
from tests.support.embedders import save_embedder


def tiny_parts(folder):
    reader = save_encoder(folder / "reader", head="ForQuestionAnswering")
    sizes = TINY | {"num_labels": 1}
    reranker = save_encoder(folder / "reranker", head="ForSequenceClassification", sizes=sizes)
    embedder = save_embedder(folder / "embedder", save_encoder(folder / "encoder"))
    return Parts(reader, embedder, reranker, embedder, reranker)


def save_auto(folder, parts, least=1e-9):
    of_auto.export(parts, Fit.shipped().model_copy(update={"least": least}), None, str(folder))
    return folder
