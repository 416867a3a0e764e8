"""What a worker proves before it trains. Its node may have joined after the driver's checks."""

from mrc_dist import storage
from mrc_dist.errors import Halted, UserError
from mrc_dist.launch.gpus import gpu_fault
from mrc_dist.layout import MANIFEST
from mrc_dist.lease import unseen
from mrc_dist.training.run import Run


def require_gpu(index: int) -> None:
    """Every other run would meet the same fault, so it halts the job."""
    if fault := gpu_fault(index):
        raise Halted(fault)


def require_storage(run: Run) -> None:
    try:
        run.lease.check()
        for folder in (run.data.assets, *run.data.splits.values()):
            if not storage.exists(f"{folder}/{MANIFEST}"):
                raise unseen(folder)
    except UserError as error:
        raise Halted(str(error)) from error
    except PermissionError as error:
        raise Halted(f"{unseen(run.folder)} ({error})") from error
