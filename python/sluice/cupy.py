"""Gives CuPy the pool that PyTorch has, so that neither keeps free memory from the other.

import sluice.cupy
import sluice.torch

sluice.torch.install()
sluice.cupy.install()
"""

from typing import Any

import cupy
import torch

from sluice import _installation

__all__ = ["install"]


def install() -> None:
    """Makes CuPy's later arrays come from Sluice, on every device, and empties CuPy's own pool.

    They count in PyTorch's statistics, and against its limit. Calling it again does nothing.

    Raises:
        RuntimeError: Sluice is not PyTorch's allocator.
    """
    if not _installation.is_installed():
        raise RuntimeError("call sluice.torch.install() first")
    cupy.cuda.set_allocator(_allocator.malloc)
    # Asking an unused pool would start CUDA.
    if cupy.cuda.driver.ctxGetCurrent() != 0:
        cupy.get_default_memory_pool().free_all_blocks()


def _allocate(size: int, device: int) -> Any:
    try:
        return torch.cuda.caching_allocator_alloc(size, device, cupy.cuda.get_current_stream().ptr)
    except torch.OutOfMemoryError as error:
        # Programs catch CuPy's own error. Its cause has Sluice's verdict.
        held = torch.cuda.memory_reserved(device)
        raise cupy.cuda.memory.OutOfMemoryError(size, held) from error


# An array may be freed during exit, when this module's names are gone.
def _free(
    address: int, _device: int, delete: Any = torch._C._cuda_cudaCachingAllocator_raw_delete
) -> None:
    delete(address)


_allocator = cupy.cuda.PythonFunctionAllocator(_allocate, _free)
