"""The `data` keys of the tasks whose models can read words."""

from typing import Literal

from mrc_dist.settings import Count, DataSettings, Files, Location


class WordSettings(DataSettings):
    clean: bool = True
    segmenter: Literal["jieba", "rjieba"] = "jieba"
    dictionary: Location | None = None
    min_count: Count = 2
    vectors: Location = "word2vec"  # or "random", or a file
    vector_corpus: Files = []
    vector_epochs: Count = 5
    vector_threads: Count = 1

    def files(self) -> dict[str, list[str]]:
        files = super().files() | {"vector_corpus": self.vector_corpus}
        if self.dictionary:
            files["dictionary"] = [self.dictionary]
        if self.vectors not in ("word2vec", "random"):
            files["vectors"] = [self.vectors]
        return files
