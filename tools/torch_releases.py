"""The releases of PyTorch for which the wheel carries a layer.

    torch_releases.py list                         Prints each version, folder, layer and flags.
    torch_releases.py layers CUDA_HEADERS FOLDER   Puts each one's layer in FOLDER.

It imports the `sluice` package. The first run downloads each release's wheel, which is half a
gigabyte, and keeps only the 5 MB of c10, under $SLUICE_CACHE_DIR (default: ~/.cache/sluice).
"""

import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sluice import _layer

# Oldest first, with the SHA-256 of the wheel for Python 3.11. vLLM pins 2.14.
RELEASES = {
    "2.11.0": "7aa2f9bbc6d4595ba72138026b2074be1233186150e9292865e04b7a63b8c67a",
    "2.14.1": "305a61f61f35f128579f299c5bd33d475f6a01c6307336139632e30856c4854d",
    "2.16.0": "0e50a896653ab77ee572147f240692a7917c12ee4834c94c83592ef5767cce55",
}
KEPT = ("torch/include/c10/", "torch/include/torch/headeronly/", "torch/lib/libc10")
CACHE = Path(
    os.environ.get("SLUICE_CACHE_DIR")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sluice"
).resolve()


def fetch(version: str) -> _layer.Release:
    folder = CACHE / f"torch-{version}-{RELEASES[version][:12]}"
    if not folder.exists():
        print(f"sluice: downloading PyTorch {version} for its headers (once)", file=sys.stderr)
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as name:
            scratch = Path(name)
            (scratch / "pin").write_text(f"torch=={version} --hash=sha256:{RELEASES[version]}\n")
            command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-cache-dir"]
            command += ["--no-deps", "--python-version=3.11", "--platform=manylinux_2_28_x86_64"]
            subprocess.run([*command, "--requirement=pin"], cwd=scratch, check=True)
            with zipfile.ZipFile(next(scratch.glob("*.whl"))) as wheel:
                wheel.extractall(scratch, [n for n in wheel.namelist() if n.startswith(KEPT)])
            # Another process may have got there first.
            if not folder.exists():
                (scratch / "torch").rename(folder)
    return _layer.Release(folder, version)


def build_layers(cuda_headers: Path, output: Path) -> None:
    def build(version: str) -> None:
        layer = _layer.compile_once(fetch(version), [cuda_headers], CACHE / "wheel_layers")
        shutil.copy(layer, output)

    with ThreadPoolExecutor() as pool:
        list(pool.map(build, RELEASES))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["list"]:
            for each in map(fetch, RELEASES):
                print(each.version, each.folder, each.layer_name, *each.compiler_flags())
        case ["layers", headers, folder]:
            build_layers(Path(headers), Path(folder))
        case _:
            sys.exit(__doc__)
