"""Finds or compiles the layer, which is the C++ that implements PyTorch's allocator interface.

That interface changes with each release, and a nightly's version does not say which one it has. So
a layer is named by a hash of the headers that declare the interface. The wheel carries layers for
some releases, and any other is compiled once and kept in the user's cache.
"""

import dataclasses
import fcntl
import hashlib
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

_PACKAGE = Path(__file__).parent
_SOURCE = _PACKAGE / "source"
_UNITS = ["layer/allocator.cc", "older_libstdcxx.cc"]
_INTERFACE = [
    "core/Allocator.h",
    "core/AllocatorConfig.h",
    "core/CachingDeviceAllocator.h",
    "core/StorageImpl.h",
    "cuda/CUDAAllocatorConfig.h",
    "cuda/CUDACachingAllocator.h",
]
_OLDEST = (2, 11)


class UnsupportedError(RuntimeError):
    """Its message says why there can be no layer, and what to do."""


@dataclasses.dataclass(frozen=True)
class Release:
    """A copy of PyTorch, or of its c10 part."""

    folder: Path
    """It holds include/ and lib/."""
    version: str

    @property
    def minor_version(self) -> tuple[int, int]:
        major, minor = re.findall(r"\d+", self.version)[:2]
        return int(major), int(minor)

    @property
    def layer_name(self) -> str:
        headers = [self.folder / "include" / "c10" / name for name in _INTERFACE]
        if missing := [header for header in headers if not header.is_file()]:
            raise UnsupportedError(f"it lacks {missing[0]}. Install a whole copy of it.")
        return f"libsluice_layer_{_digest(headers)}.so"

    def compiler_flags(self) -> list[str]:
        """For any code that includes its headers and the layer's."""
        major, minor = self.minor_version
        return [
            "-std=c++20" if (major, minor) >= (2, 14) else "-std=c++17",
            f"-DSLUICE_TORCH_VERSION={100 * major + minor}",
            f"-isystem{self.folder / 'include'}",
        ]


def find(release: Release) -> Path:
    """Returns the layer for `release`, after compiling it if need be."""
    if release.minor_version < _OLDEST:
        raise UnsupportedError("its allocator interface is too old. Use PyTorch 2.11 or later.")
    if (carried := _PACKAGE / "lib" / release.layer_name).exists():
        return carried
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    try:
        return compile_once(release, _find_cuda_headers(), cache / "sluice" / "layers")
    except OSError as error:
        raise UnsupportedError(
            f"Sluice has to compile a small library for it, and cannot keep that: {error}. "
            "Set XDG_CACHE_HOME to a folder that you can write to."
        ) from None


def compile_once(release: Release, cuda_headers: Sequence[Path], cache: Path) -> Path:
    """Returns the layer in `cache`. Of several processes, one compiles it and the rest wait."""
    sources = sorted(path for path in _SOURCE.rglob("*") if path.is_file())
    layer = cache / _digest(sources) / release.layer_name
    if layer.exists():
        return layer
    layer.parent.mkdir(parents=True, exist_ok=True)
    with layer.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not layer.exists():
            _compile(release, cuda_headers, layer.with_suffix(".part"))
            layer.with_suffix(".part").replace(layer)
    return layer


def _compile(release: Release, cuda_headers: Sequence[Path], output: Path) -> None:
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    needs = "the wheel was not built for it, so Sluice has to compile a small library"
    if shutil.which(compiler[0]) is None:
        raise UnsupportedError(f"{needs}, and there is no {compiler[0]}. Install g++, or set CXX.")
    if not cuda_headers:
        raise UnsupportedError(f"{needs}, and CUDA's headers were not found. Set CUDA_HOME.")
    command = [*compiler, *release.compiler_flags(), "-O2", "-shared", "-fPIC"]
    command += ["-fvisibility=hidden", f"-I{_SOURCE}"]
    command += [f"-idirafter{folder}" for folder in cuda_headers]
    command += [str(_SOURCE / "common_runtime/interop/torch" / unit) for unit in _UNITS]
    command += [f"-L{release.folder / 'lib'}", "-lc10", "-lc10_cuda", "-o", str(output)]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode != 0:
        raise UnsupportedError(
            f"{needs}, which failed. Use a newer Sluice if PyTorch's interface has changed, or set "
            f"CXX to a newer compiler.\n{shlex.join(command)}\n{result.stderr[:4000]}"
        )


def _find_cuda_headers() -> list[Path]:
    """A toolkit's, or else Triton's, which PyTorch's wheels bring."""
    roots = [Path(home) for home in [os.environ.get("CUDA_HOME")] if home]
    roots += [Path(nvcc).resolve().parents[1] for nvcc in [shutil.which("nvcc")] if nvcc]
    triton = importlib.util.find_spec("triton")
    if triton is not None and triton.origin is not None:
        roots.append(Path(triton.origin).parent / "backends" / "nvidia")
    return [root / "include" for root in roots if (root / "include/cuda_runtime.h").exists()][:1]


def _digest(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]
