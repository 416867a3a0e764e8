import pytest

import mrc_dist
from mrc_dist.errors import UserError
from tests.support import train

MODELS = """
from torch import nn
from mrc_dist.bases import Siamese, WordReader
from .shared import WIDTH

class multidoc(WordReader):
    def __init__(self, settings, embedding):
        super().__init__(settings, embedding)
        self.scores = nn.Linear(self.passage_width, WIDTH)

    def read(self, text):
        return self.scores(text.words - text.passages.means(text.words)[text.passages.owners])

class opinion(nn.Module):
    def __init__(self, settings, embedding, tags, characters):
        super().__init__()
        self.embedding = embedding

    def forward(self, batch):
        return self.embedding(batch["tokens"][: batch["lengths"].shape[1]])[:, :3]

class selection(Siamese):
    def compare(self, questions, read, answers):
        return (questions * answers.means(read[:, 0])).sum(-1)
"""


@pytest.mark.parametrize("task", ["multidoc", "opinion", "selection"])
def test_a_package_of_the_users_reaches_the_workers(tmp_path, small, on_ranks, monkeypatch, task):
    on_ranks(2)
    (tmp_path / "own").mkdir()
    for name, text in {"__init__": "", "shared": "WIDTH = 2", "models": MODELS}.items():
        (tmp_path / f"own/{name}.py").write_text(text)
    monkeypatch.chdir(tmp_path)
    recipe, settings = small(task)
    settings = settings | {"model.type": f"own.models:{task}"}
    assert train("out", settings, recipe=recipe)["complete"]
    assert len(mrc_dist.load("out", trust_code=True).predict(settings["data.dev"])) == 6
    (tmp_path / "own/shared.py").write_text("WIDTH = 1 + 1")
    with pytest.raises(UserError, match=r"model\.code"):
        train("out", settings, recipe=recipe)
