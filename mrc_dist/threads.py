import os


def usable_threads() -> int:
    """As many as OMP_NUM_THREADS allows, which Ray sets to a worker's CPUs. Or else one a CPU."""
    named = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return (named.isdecimal() and int(named)) or len(os.sched_getaffinity(0))
