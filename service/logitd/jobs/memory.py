"""Making a process quick at batches, which take much memory and give it back at once."""

import gc


def keep_freed_memory() -> None:
    """Spare each batch the page faults of fresh memory, which can take a third of its time.

    Once glibc has freed a block of this size, it keeps up to twice as much for reuse: see
    M_MMAP_THRESHOLD in mallopt(3).
    """
    bytes(12 * 2**20)


def collect_seldom() -> None:
    """Call after the imports. A large body sets off collections, which need not walk those."""
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()
