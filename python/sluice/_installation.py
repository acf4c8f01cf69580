"""Puts the engine under PyTorch, at the program's call or the environment's.

`import torch` imports this module, in every process that has Sluice installed. So it imports
PyTorch and the rest of Sluice only when there is work to do.
"""

import ctypes
import functools
import os
import threading
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

_SWITCH = "SLUICE_TORCH"
_LIMIT = "SLUICE_TORCH_LIMIT_BYTES"

# As in layer/install.h.
_AddOwner = ctypes.CFUNCTYPE(
    None, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_uint64, ctypes.c_uint64
)
_OwnerFinder = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_void_p, _AddOwner)

_lock = threading.Lock()
_is_installed = False
# The limit that the program has given, which overrides the environment's.
_programs_limit_bytes: int | None = None


def is_installed() -> bool:
    return _is_installed


def install(limit_bytes: int) -> None:
    """Does the work of `sluice.torch.install`."""
    global _programs_limit_bytes
    with _lock:
        if _programs_limit_bytes == limit_bytes:
            return
        if _programs_limit_bytes is not None:
            raise RuntimeError(
                f"Sluice is installed already, with limit_bytes={_programs_limit_bytes}"
            )
        _check_nccl_settings()
        _install(limit_bytes)
        _programs_limit_bytes = limit_bytes
        os.environ[_SWITCH], os.environ[_LIMIT] = "1", str(limit_bytes)
    if os.environ.get("TORCH_DEVICE_BACKEND_AUTOLOAD", "1") != "1":
        warnings.warn(
            "TORCH_DEVICE_BACKEND_AUTOLOAD is off, so spawned workers use Sluice only if they call "
            "sluice.torch.install() too",
            stacklevel=3,
        )


def install_if_asked() -> None:
    """Installs Sluice if the environment says so."""
    switch = os.environ.get(_SWITCH) or "0"
    if switch not in ("0", "1"):
        raise ValueError(f"{_SWITCH} must be 0 or 1, not {switch!r}")
    if switch == "0":
        return
    limit = os.environ.get(_LIMIT) or "0"
    if not limit.isdecimal() or int(limit) >= 2**64:
        raise ValueError(f"{_LIMIT} must be a number of bytes, not {limit!r}")
    _check_nccl_settings()
    import torch

    # A process may have inherited the switch, and been given another back end on purpose.
    if torch.version.cuda and (backend := torch.cuda.get_allocator_backend()) != "native":
        warnings.warn(f"Sluice is off, because PyTorch is set to use {backend}", stacklevel=1)
        return
    with _lock:
        _install(int(limit))


def _install(limit_bytes: int) -> None:
    global _is_installed
    from sluice import _library

    if not _is_installed:
        layer = load_layer()
        layer.sluice_torch_install.restype = ctypes.c_char_p
        if error := layer.sluice_torch_install(_library.engine(), _owner_finder):
            raise RuntimeError(f"Sluice cannot be installed: {error.decode(errors='replace')}")
        _is_installed = True
        # In a capture NCCL would register each buffer by itself, and give its peers only the first
        # of the pages: https://github.com/NVIDIA/nccl/issues/1820.
        if os.environ.setdefault("NCCL_GRAPH_REGISTER", "0") != "0":
            warnings.warn(
                "With NCCL_GRAPH_REGISTER on, a captured collective may see only the first page of "
                "one of Sluice's tensors. Unset it, and register a torch.cuda.MemPool instead.",
                stacklevel=1,
            )
    _library.call("set_limit", ctypes.c_uint64(limit_bytes))


def _check_nccl_settings() -> None:
    for prefix in ("TORCH_", ""):
        name = prefix + "NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK"
        if os.environ.get(name, "").lower() in ("1", "y", "yes", "t", "true"):
            raise RuntimeError(
                f"Sluice cannot register every tensor with NCCL, because its pages come and go. "
                f"Unset {name}, and register a torch.cuda.MemPool instead."
            )


@functools.cache
def load_layer() -> ctypes.PyDLL:
    """Its calls keep the GIL, since they change what other Python threads may be reading."""
    import torch

    from sluice import _layer

    if torch.version.cuda is None:
        raise RuntimeError(f"Sluice needs a CUDA build of PyTorch, not {torch.__version__}")
    try:
        if not torch.compiled_with_cxx11_abi():
            raise _layer.UnsupportedError("it has libstdc++'s old ABI. Use an official build.")
        release = _layer.Release(Path(torch.__file__).parent, torch.__version__)
        return ctypes.PyDLL(str(_layer.find(release)))
    except (_layer.UnsupportedError, OSError) as error:
        raise RuntimeError(
            f"Sluice cannot work with PyTorch {torch.__version__}: {error}"
        ) from None


def _find_owners(device: int, owners: int, add: Any) -> None:
    """For an out-of-memory message: sums the live tensors by the line that made them."""
    import torch

    from sluice import _frames

    pytorch_folder = f"{Path(torch.__file__).parent}/"
    sizes: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    for segment in torch.cuda.memory_snapshot(include_traces=False):
        for block in segment["blocks"] if segment["device"] == device else []:
            if block["state"] != "inactive":
                line = _frames.users_line(block.get("frames", []), pytorch_folder)
                line = line or "tensors with no Python stack"
                sizes[line] += block["size"]
                counts[line] += 1
    for line, size in sizes.items():
        add(owners, line.encode(errors="replace"), size, counts[line])


# The layer keeps its address.
_owner_finder = _OwnerFinder(_find_owners)
