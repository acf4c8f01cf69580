"""Names the owner of a tensor, from the stack that PyTorch recorded for it."""

import os
import re
from typing import Any

# A snapshot may come from another machine, so these go by the form of a path.
_PYTORCH = re.compile(r"(-packages|pytorch)/torch/")
_LIBRARY_OR_GENERATED = re.compile(
    r"-packages/|/lib/python3\.\d+t?/|/torchinductor_|^<eval_with_key>|^<frozen "
)


def users_line(frames: list[dict[str, Any]], pytorch_folder: str = "\0") -> str:
    """The innermost Python frame that is not PyTorch's own, nor if possible any library's.

    `pytorch_folder` ends in a slash. It helps where PyTorch is installed in an unusual place.
    """
    compiled = os.environ.get("TORCHINDUCTOR_CACHE_DIR") or "\0"
    python = [frame for frame in frames if frame["filename"].endswith((".py", ">"))]
    outside = [
        frame
        for frame in python
        if not _PYTORCH.search(frame["filename"])
        and not frame["filename"].startswith(pytorch_folder)
    ]
    own = [
        frame
        for frame in outside
        if not _LIBRARY_OR_GENERATED.search(frame["filename"])
        and not frame["filename"].startswith(compiled)
    ]
    for frame in own or outside or python:
        return f"{frame['filename']}:{frame['line']} in {frame['name']}"
    return ""
