"""What `mrc_dist.load` returns for `auto`, and for a folder that holds it."""

from collections.abc import Sequence
from typing import cast

from pydantic import ValidationError

from mrc_dist.auto.ensemble import CONFIG, AutoEnsemble
from mrc_dist.auto.fit import Fit
from mrc_dist.confidence.calibration import Calibration, validated
from mrc_dist.confidence.withholding import ModelCalibration, Policy
from mrc_dist.errors import UserError, damaged
from mrc_dist.inference.handle import EnsembleHandle
from mrc_dist.inference.model import Answerer, Model
from mrc_dist.inference.search_models import ModelReranker
from mrc_dist.retrieval.corpus import Corpus
from mrc_dist.retrieval.retriever import Retriever
from mrc_dist.saved_models import auto
from mrc_dist.saved_models.origins import Name, identified
from mrc_dist.settings import AUTO
from mrc_dist.store import layout, storage
from mrc_dist.store.folders import EXPORT_AGAIN
from mrc_dist.tasks.interface import Explainer

_NEARLY_ALL = 0.9  # of the passages; with so many in Chinese, the default reader is not fetched


class Auto(Answerer):
    """Its models are loaded once the documents show which are needed."""

    def __init__(
        self,
        name: Name = AUTO,
        reader: Name | None = None,
        device: str | None = None,
        trust_code: bool = False,
    ) -> None:
        super().__init__(CONFIG, device, trust_code)
        parts, record = auto.opened(name)
        self.parts = parts.replaced(reader, None, None)
        self._reader: EnsembleHandle | None = None
        self.calibration: Calibration | None = None
        url = f"{storage.resolve(name)}/{layout.AUTO}"
        try:
            self.fit = Fit.model_validate(record["fit"]) if record else Fit.shipped()
        except ValidationError as error:
            raise damaged(url, EXPORT_AGAIN) from error
        if record and "calibration" in record:
            self.calibration = validated(record["calibration"], url, EXPORT_AGAIN)
        self.misuse = None
        if record and self.calibration:
            now = self.parts.reader and identified(self.parts.reader)[1]
            self.misuse = None if now == record.get("reader") else "with another reader"
        if reader:  # so that a wrong name is reported before the documents are read
            self._opened_reader()

    def policy(self, retriever: Retriever | None, precision: float | None) -> Policy:
        calibration = ModelCalibration(self.calibration, self.misuse)
        policy = calibration.policy(retriever.retrieval if retriever else None, precision)
        return policy._replace(least=self.fit.least)

    def _loaded(self, retriever: Retriever | None) -> AutoEnsemble:
        if retriever:
            reranker = cast(ModelReranker, retriever.reranker)
        else:  # rows with passages of their own may be in any language
            reranker = self.reranker(self.parts.chinese_reranker)
        reader = self._opened_reader() if self._reader_for(retriever) else None
        return AutoEnsemble(reranker, reader, self.fit)

    def parts_for(self, retriever: Retriever | None) -> auto.Parts:
        """Only the models that it answers with, for documents in any language."""
        share = retriever.corpus.view.chinese_share if retriever else 1.0
        search = [self.parts.for_search(kind, share) for kind in ("embedder", "reranker")]
        return auto.Parts(self._reader_for(retriever), *search, *search)

    def _reader_for(self, retriever: Retriever | None) -> Name | None:
        is_chinese = retriever and retriever.corpus.view.chinese_share >= _NEARLY_ALL
        is_idle = is_chinese and self.parts.reader == auto.Parts().reader
        return None if is_idle else self.parts.reader

    def _opened_reader(self) -> EnsembleHandle:
        name = self.parts.reader
        assert name
        with self._opening:
            if not self._reader:
                handle = EnsembleHandle([auto.announced(name)], self._device, self._trust_code)
                task, decoder = handle.ensemble.task, handle.ensemble.decoder
                if task.files.trains_search or not isinstance(decoder, Explainer):
                    raise UserError(
                        f"A reader is an extractive or a multidoc model, but {name}'s task is "
                        f"{handle.ensemble.config.task}."
                    )
                self._reader = handle
        return self._reader

    def _own_models(self, corpus: Corpus) -> tuple[Name, Name]:
        share = corpus.view.chinese_share
        return self.parts.for_search("embedder", share), self.parts.for_search("reranker", share)

    _with_answers = _own_models


def named(
    names: Sequence[Name], reader: Name | None, device: str | None, trust_code: bool
) -> Answerer:
    """`auto`, or else the models that are averaged."""
    if any(map(auto.names_auto, names)):
        if len(names) > 1:
            raise UserError("auto cannot be averaged with another model. Leave out --with.")
        return Auto(names[0], reader, device, trust_code)
    if reader:
        raise UserError("Only auto takes another reader. Name the reader itself as the model.")
    return Model(names, device, trust_code)
