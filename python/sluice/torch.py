"""Sluice's paged allocator in place of PyTorch's.

    import sluice.torch

    sluice.torch.install()  # before anything uses CUDA

`Tensor.record_stream`, `torch.cuda.empty_cache`, `torch.OutOfMemoryError` and CUDA graphs work as
before. `stats` replaces `torch.cuda.memory_allocated` and its kin, which PyTorch offers only for
its own allocator.
"""

import contextlib
import ctypes
import dataclasses
import operator
import os
import threading
from collections.abc import Iterator
from pathlib import Path

import torch

from sluice import _library

__all__ = ["Stats", "install", "record_trace", "stats"]

_lock = threading.Lock()
# None until the allocator is installed.
_limit_bytes: int | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Stats:
    """One device's figures. Sizes are those of the blocks, which are multiples of 256 bytes."""

    allocations: int
    bytes_in_use: int
    peak_bytes_in_use: int
    pool_bytes: int
    """Taken from the driver, whether in use or not."""
    peak_pool_bytes: int
    largest_allocation_bytes: int
    moved_bytes: int
    """Moved so far from holes to where a request needed them."""


def install(*, limit_bytes: int = 0) -> None:
    """Makes PyTorch take its CUDA memory from Sluice, for the rest of the process.

    It does not start CUDA, so a process may still fork. Calling it again with the same limit does
    nothing. An `ExternalStream` must outlive the tensors that are allocated or recorded on it, and
    only PyTorch may capture one on which they are allocated.

    Args:
        limit_bytes: The most to hold on each device. Zero means the whole card.

    Raises:
        RuntimeError: PyTorch has started CUDA already, or is not a supported CUDA build.
    """
    global _limit_bytes
    if not 0 <= operator.index(limit_bytes) < 2**64:
        raise ValueError(f"limit_bytes must be from 0 to 2**64 - 1, not {limit_bytes}")
    with _lock:
        if _limit_bytes is None:
            _replace_allocator(limit_bytes)
            _limit_bytes = limit_bytes
        elif _limit_bytes != limit_bytes:
            raise RuntimeError(f"Sluice is installed already, with limit_bytes={_limit_bytes}")


def stats(device: torch.device | str | int | None = None) -> Stats:
    """Returns the figures of a device, by default the current one. It does not wait."""
    names = [field.name for field in dataclasses.fields(Stats)]
    figures = (ctypes.c_uint64 * len(names))()
    _library.call("stats", _ordinal(device), figures)
    return Stats(**dict(zip(names, figures, strict=True)))


@contextlib.contextmanager
def record_trace(
    path: str | os.PathLike[str], device: torch.device | str | int | None = None
) -> Iterator[None]:
    """Writes the block's allocations on a device to a trace, which the `sluice` command reads.

    It replaces the file, and gzips it if the name ends in ".gz". Tensors that are older than the
    block are left out. The trace is whole even if the block raises. A failure to write does not
    disturb the block, and is raised at its end.
    """
    ordinal = _ordinal(device)
    name = os.fsencode(path)
    if b"\0" in name:
        raise ValueError("the path has a null character")
    _library.call("start_trace", ordinal, name)
    try:
        yield
    finally:
        _library.call("stop_trace", ordinal)


def _replace_allocator(limit_bytes: int) -> None:
    if torch.version.cuda is None:
        raise RuntimeError(f"Sluice needs a CUDA build of PyTorch, not {torch.__version__}")
    if torch.cuda.is_initialized():
        raise RuntimeError(
            "PyTorch has started CUDA with its own allocator. "
            "Call sluice.torch.install() before anything uses CUDA."
        )
    c10_cuda = Path(torch.__file__).parent / "lib" / "libc10_cuda.so"
    try:
        _library.call("configure", os.fsencode(c10_cuda), ctypes.c_uint64(limit_bytes))
    except RuntimeError as error:
        raise RuntimeError(
            f"Sluice does not support PyTorch {torch.__version__}: {error}"
        ) from None

    allocator = torch.cuda.memory.CUDAPluggableAllocator(
        str(_library.PATH), "sluice_torch_alloc", "sluice_torch_free"
    )
    hooks = allocator.allocator()
    hooks.set_record_stream_fn(_library.address_of("record_stream"))
    hooks.set_reset_fn(_library.address_of("empty_cache"))
    hooks.set_memory_fraction_fn(_library.address_of("set_memory_fraction"))
    hooks.set_begin_allocate_to_pool(_library.address_of("begin_capture"))
    hooks.set_end_allocate_to_pool_fn(_library.address_of("end_capture"))
    torch.cuda.memory.change_current_allocator(allocator)


def _ordinal(device: torch.device | str | int | None) -> int:
    if _limit_bytes is None:
        raise RuntimeError("call sluice.torch.install() first")
    named = torch.device("cuda" if device is None else device)
    if named.type != "cuda":
        raise ValueError(f"{named} is not a CUDA device")
    ordinal: int = torch.cuda.current_device() if named.index is None else named.index
    if ordinal >= torch.cuda.device_count():
        raise ValueError(f"there is no {named}: PyTorch sees {torch.cuda.device_count()} devices")
    return ordinal
