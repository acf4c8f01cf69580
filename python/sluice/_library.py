"""The shared library that the wheel carries."""

import ctypes
import functools
from pathlib import Path

PATH = Path(__file__).parent / "lib" / "libsluice_torch.so"

# By Abseil's status code.
_EXCEPTIONS: dict[int, type[Exception]] = {
    3: ValueError,
    5: FileNotFoundError,
    7: PermissionError,
}


@functools.cache
def _load() -> ctypes.CDLL:
    library = ctypes.CDLL(str(PATH))
    library.sluice_last_error.restype = ctypes.c_char_p
    return library


def address_of(function: str) -> int:
    """Returns the address of `sluice_torch_<function>`."""
    return ctypes.cast(_load()["sluice_torch_" + function], ctypes.c_void_p).value or 0


def call(function: str, *arguments: object) -> None:
    """Calls `sluice_torch_<function>`, and raises its error if it has one."""
    code = _load()["sluice_torch_" + function](*arguments)
    if code != 0:
        message = _load().sluice_last_error().decode(errors="replace")
        raise _EXCEPTIONS.get(code, RuntimeError)(message)
