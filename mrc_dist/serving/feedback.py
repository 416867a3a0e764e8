"""The sheet of what people mark on the page. `mrc run` and `mrc calibrate` read it as it is."""

import csv
import fcntl
import io
import json
import os
import re
from collections.abc import Sequence
from datetime import UTC, datetime

from mrc_dist.errors import UserError
from mrc_dist.formats.cells import inert
from mrc_dist.formats.feedback import COLUMNS
from mrc_dist.saved_models.origins import Name
from mrc_dist.store import storage


class FeedbackSheet:
    def __init__(self, path: Name, documents: Sequence[Name]) -> None:
        self.path = storage.resolve(path)
        if not documents:
            raise UserError("Feedback is on answers from documents. Name them too.")
        if not (storage.is_local(self.path) and self.path.lower().endswith(".csv")):
            raise UserError("Feedback goes to a CSV file on this machine, such as feedback.csv.")
        self._append([])

    def add(self, question: str, answer: str = "", evidence: str = "", file: str = "") -> None:
        """Without an answer, it says that there is none."""
        lists = (
            json.dumps([one] if one else [], ensure_ascii=False) for one in (answer, evidence, file)
        )
        now = datetime.now(UTC).isoformat(timespec="seconds")
        self._append([[inert(" ".join(question.split())), *lists, now]])

    def _append(self, rows: list[list[str]]) -> None:
        """Several servers may share the file, and a person may have edited or moved it."""
        text = io.StringIO()
        writer = csv.writer(text, quoting=csv.QUOTE_ALL)
        with open(self.path, "a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(0)
            if content := file.read():
                self._require_ours(content)
                text.write("" if content.endswith(b"\n") else "\r\n")
            else:
                text.write("\ufeff")  # or Excel garbles Chinese
                writer.writerow(COLUMNS)
            writer.writerows(rows)
            _write_whole(
                file.fileno(), text.getvalue().encode(errors="backslashreplace"), len(content)
            )

    def _require_ours(self, content: bytes) -> None:
        text = content.decode("utf-8-sig", "surrogateescape")
        if text.partition("\n")[0].replace('"', "").strip() != ",".join(COLUMNS):
            cause = f"does not begin with the columns {','.join(COLUMNS)}"
        elif re.search("[\udc80-\udcff]", text):
            cause = "is not in UTF-8"
        else:
            return
        raise UserError(f"{self.path} {cause}, so no feedback is added to it. Name a new file.")


def _write_whole(descriptor: int, content: bytes, size: int) -> None:
    """Half a row, as a full disk leaves it, would swallow the next."""
    try:
        while content:
            content = content[os.write(descriptor, content) :]
        os.fsync(descriptor)
    except OSError:
        os.ftruncate(descriptor, size)
        raise
