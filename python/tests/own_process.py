"""For tests that need PyTorch as it starts."""

import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path


def run_alone(
    program: str, imports: str = "torch, sluice.torch", **variables: str
) -> subprocess.CompletedProcess[str]:
    """Runs a script in a process that has not inherited Sluice."""
    inherited = {name: value for name, value in os.environ.items() if "SLUICE" not in name}
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "script.py")
        script.write_text(f"import {imports}\n{textwrap.dedent(program)}")
        return subprocess.run(
            [sys.executable, script], capture_output=True, text=True, env=inherited | variables
        )
