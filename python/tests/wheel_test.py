"""The installed wheel, as far as it can be tested with only PyTorch's c10, and no GPU."""

import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import torch_releases

from sluice import _installation, _layer, _library

# What every Linux has.
SYSTEM = ("ld-linux", "libc.", "libdl.", "libm.", "libpthread.", "librt.")
SYSTEM += ("libgcc_s.", "libstdc++.", "libz.")


class WheelTest(unittest.TestCase):
    def test_it_is_typed_and_tagged_for_the_platform(self):
        distribution = importlib.metadata.distribution("sluice")
        self.assertIn("sluice/py.typed", map(str, distribution.files))
        self.assertIn("Tag: py3-none-linux_x86_64", distribution.read_text("WHEEL"))

    def test_it_carries_every_library_that_is_not_the_systems(self):
        listed = subprocess.check_output(["ldd", _library.PATH], text=True)
        found = [line.split()[::2][:2] for line in listed.splitlines() if "=>" in line]
        carried = [path for name, path in found if not name.startswith(SYSTEM)]
        self.assertEqual({Path(path).resolve().parent for path in carried}, {_library.PATH.parent})

    def test_it_needs_no_more_than_the_libstdcxx_of_gcc_12(self):
        libraries = b"".join(path.read_bytes() for path in _library.PATH.parent.iterdir())
        for prefix, newest in [(rb"GLIBCXX_3\.4", 30), (rb"CXXABI_1\.3", 13), (b"GLIBC_2", 28)]:
            self.assertLessEqual(max(map(int, re.findall(prefix + rb"\.(\d+)", libraries))), newest)

    def test_an_error_of_the_engine_is_an_exception_with_the_cause(self):
        with self.assertRaisesRegex(RuntimeError, "not installed"):
            _library.call("start_trace", 0, b"unused.csv")
        self.assertFalse(Path("unused.csv").exists())


class EnvironmentTest(unittest.TestCase):
    def install(self, **variables):
        with mock.patch.dict(os.environ, variables):
            _installation.install_if_asked()

    def test_pytorchs_import_finds_the_switch_and_costs_little_while_it_is_off(self):
        program = """
import sys
from importlib.metadata import entry_points
(entry,) = entry_points(group="torch.backends")
entry.load()()
print(*sorted(name for name in sys.modules if name.startswith(("sluice", "torch"))))
"""
        loaded = subprocess.check_output([sys.executable, "-B", "-c", program], text=True)
        self.assertEqual(loaded.split(), ["sluice", "sluice._installation"])

    def test_a_bad_setting_is_named(self):
        with self.assertRaisesRegex(ValueError, "SLUICE_TORCH must be 0 or 1, not 'yes'"):
            self.install(SLUICE_TORCH="yes")
        for limit in ["12GiB", "-1", str(2**64)]:
            with self.assertRaisesRegex(ValueError, "LIMIT_BYTES must be a number of bytes"):
                self.install(SLUICE_TORCH="1", SLUICE_TORCH_LIMIT_BYTES=limit)
        with self.assertRaisesRegex(RuntimeError, "Sluice cannot register every tensor.*MemPool"):
            self.install(SLUICE_TORCH="1", TORCH_NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK="1")


class LayerTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(mock.patch.dict(os.environ, XDG_CACHE_HOME=str(self.folder / "cache")))

    def nightly(self, addition="// Another interface.\n"):
        """A release that has a known version, and an interface that is not that version's."""
        shutil.copytree(torch_releases.fetch("2.11.0").folder, self.folder / "my torch")
        with (self.folder / "my torch/include/c10/cuda/CUDACachingAllocator.h").open("a") as header:
            header.write(addition)
        return _layer.Release(self.folder / "my torch", "2.11.0a0+git0123abc")

    def test_the_carried_releases_need_no_compiler(self):
        os.environ["CXX"] = "no-such-compiler"
        for release in map(torch_releases.fetch, torch_releases.RELEASES):
            self.assertEqual(_layer.find(release).parent, _library.PATH.parent)

    def test_another_release_is_compiled_once(self):
        release = self.nightly()
        layer = _layer.find(release)
        self.assertIn(b"sluice_torch_install", layer.read_bytes())
        os.environ["CXX"] = "no-such-compiler"
        self.assertEqual(_layer.find(release), layer)

    def test_the_newest_release_compiles_here_too(self):
        release = torch_releases.fetch(list(torch_releases.RELEASES)[-1])
        layer = _layer.compile_once(
            release, [Path(os.environ["CUDA_HOME"], "include")], self.folder
        )
        self.assertIn(b"sluice_torch_install", layer.read_bytes())

    def test_each_obstacle_is_named_with_the_way_out(self):
        def expect(message, release):
            self.assertRaisesRegex(_layer.UnsupportedError, message, _layer.find, release)

        release = self.nightly("#error a new interface\n#include <stop>\n")
        expect("(?s)Use a newer Sluice.*a new interface", release)
        expect("Use PyTorch 2.11 or later", _layer.Release(release.folder, "2.9.1+cu128"))
        expect("lacks .*Allocator.h", _layer.Release(self.folder, "2.12.0"))
        with mock.patch.dict(os.environ, CUDA_HOME=str(self.folder), PATH=""):
            expect("Set CUDA_HOME", release)
        os.environ["CXX"] = "no-such-compiler"
        expect("no no-such-compiler. Install g", release)
        os.environ["XDG_CACHE_HOME"] = "/dev/null"
        expect("Set XDG_CACHE_HOME", release)


if __name__ == "__main__":
    unittest.main()
