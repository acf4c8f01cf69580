"""The engine's shared library, which the wheel carries."""

import ctypes
import functools
from pathlib import Path

PATH = Path(__file__).parent / "lib" / "libsluice_torch.so"

# By Abseil's status code.
_EXCEPTIONS: dict[int, type[Exception]] = {
    3: ValueError,
    5: FileNotFoundError,
    7: PermissionError,
    11: ValueError,
}
_RESOURCE_EXHAUSTED = 8


@functools.cache
def _load() -> ctypes.CDLL:
    library = ctypes.CDLL(str(PATH))
    library.sluice_last_error.restype = ctypes.c_char_p
    library.sluice_torch_engine.restype = ctypes.c_void_p
    return library


def engine() -> ctypes.c_void_p:
    """Returns the engine, for the layer."""
    return ctypes.c_void_p(_load().sluice_torch_engine())


def call(function: str, *arguments: object, shortage: type[Exception] = RuntimeError) -> None:
    """Calls `sluice_torch_<function>`, and raises its error if it has one."""
    code = _load()["sluice_torch_" + function](*arguments)
    if code != 0:
        message = _load().sluice_last_error().decode(errors="replace")
        raise (_EXCEPTIONS | {_RESOURCE_EXHAUSTED: shortage}).get(code, RuntimeError)(message)
