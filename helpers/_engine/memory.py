"""Release the memory that tracing and compiling leave behind, and keep that cheap."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def release_memory(collect_garbage: bool) -> None:
    """Return free pages to the system, optionally after collecting discarded traces."""
    if collect_garbage:
        gc.collect()
    if _GLIBC:
        _GLIBC.malloc_trim(0)


@contextmanager
def freeze_imports() -> Iterator[None]:
    """Exempt the objects that exist after the block from garbage collection.

    The libraries hold nearly a million objects, which each full collection would traverse.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
        gc.freeze()
    finally:
        if was_enabled:
            gc.enable()
