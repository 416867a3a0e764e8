import numpy as np
import pytest

from mrc_dist.errors import UserError
from mrc_dist.text.vectors import read_vectors
from mrc_dist.text.vocabulary import Vocabulary

VOCABULARY = Vocabulary(["北京", "cat", "absent"])
ENTRIES = "北京 1 2\n. . . 9 9\nCat 7 7\ncat 3 4\nCAT 8 8\n"


@pytest.mark.parametrize("text", [ENTRIES, "5 2\n" + ENTRIES, ENTRIES.replace("\n", " \r\n")])
def test_files_load_with_or_without_a_header(tmp_path, text):
    (tmp_path / "v.txt").write_bytes(text.encode())
    table = read_vectors(str(tmp_path / "v.txt"), VOCABULARY, 2, "utf-8")
    np.testing.assert_equal(table, [[np.nan] * 2, [1, 2], [3, 4], [np.nan] * 2])


def test_word2vecs_binary_form(tmp_path):
    (tmp_path / "v.bin").write_bytes(b"1 2\ncat " + np.float32([3, 4]).tobytes())
    assert read_vectors(str(tmp_path / "v.bin"), VOCABULARY, 2, "utf-8")[2].tolist() == [3, 4]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cat 1 2 3\n", "model.embedding=3"),
        ("cat 1 2\n北京 1\n", "line 2: .*2 numbers"),
        ("cat 1 2\n北京 1 nan\n", "line 2: .*2 numbers"),
        ("dog 1 2\n", "no word of the training data"),
    ],
)
def test_bad_files_are_refused(tmp_path, text, message):
    (tmp_path / "v.txt").write_bytes(text.encode())
    with pytest.raises(UserError, match=message):
        read_vectors(str(tmp_path / "v.txt"), VOCABULARY, 2, "utf-8")
