import gzip
import json

import pytest

from mrc_dist.errors import UserError
from mrc_dist.formats.records import json_records

VALUES = [{"text": "一\u2028二"}, {"text": "三"}]
LINES = "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in VALUES)


def read(path, encoding="utf-8"):
    return [record.value() for record in json_records(str(path), encoding)]


@pytest.mark.parametrize(
    "text",
    [
        LINES,
        LINES.rstrip(),
        "\ufeff" + LINES.replace("\n", "\r\n"),
        "\n" + LINES.replace("\n", "\n \n"),
        json.dumps(VALUES),
        json.dumps(VALUES, indent=2),
        "\n".join(json.dumps(value, indent=2) for value in VALUES),
    ],
)
def test_ways_of_saving_give_the_same_records(tmp_path, text):
    (tmp_path / "a.json").write_bytes(text.encode())
    assert read(tmp_path / "a.json") == VALUES


def test_gzip_is_read_and_a_cut_one_refused(tmp_path):
    path = tmp_path / "a.json.gz"
    path.write_bytes(gzip.compress(LINES.encode()))
    assert read(path) == VALUES
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(UserError, match="cut off or damaged"):
        read(path)


def test_another_encoding_names_the_line_and_the_key(tmp_path):
    path = tmp_path / "a.json"
    path.write_bytes(("{}\n" + LINES).encode("gb18030"))
    with pytest.raises(UserError, match=r"line 2: this is not utf-8 text.*data\.encoding"):
        read(path)
    assert read(path, "gb18030") == [{}, *VALUES]
