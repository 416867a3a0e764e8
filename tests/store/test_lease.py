import socket
from contextlib import ExitStack

import pytest

from mrc_dist.errors import Halted, UserError
from mrc_dist.store import lease
from mrc_dist.store.json_files import JsonFile


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.05)
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 2)


@pytest.mark.parametrize("host", [socket.gethostname(), "elsewhere"])
def test_a_second_driver_is_refused_until_the_first_leaves(tmp_path, monkeypatch, host):
    with lease.hold(str(tmp_path), print):
        monkeypatch.setattr(socket, "gethostname", lambda: host)
        with pytest.raises(UserError, match="is in use by process"):
            ExitStack().enter_context(lease.hold(str(tmp_path), print))
    messages = []
    with lease.hold(str(tmp_path), messages.append):
        assert messages == []


def test_a_silent_holder_is_replaced_and_may_write_no_more(tmp_path):
    with lease.hold(str(tmp_path), print) as old:
        pass
    silent = {"token": old.token, "host": "elsewhere", "pid": 1, "born": 0, "renewed": 0}
    JsonFile(f"{old.folder}/{old.file}", dict).write(silent)
    old.check()
    with lease.hold(str(tmp_path), print) as new:
        new.check()
        with pytest.raises(Halted, match="taken over"):
            old.check()
