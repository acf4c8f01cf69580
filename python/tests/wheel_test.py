"""The installed wheel, as far as it can be tested with neither PyTorch nor a GPU."""

import ctypes
import importlib.metadata
import re
import subprocess
import unittest
from pathlib import Path

from sluice import _library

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

    def test_an_unknown_pytorch_is_refused_with_the_missing_symbol(self):
        with self.assertRaisesRegex(RuntimeError, "libm.so.6 has no symbol .*c10"):
            _library.call("configure", b"libm.so.6", ctypes.c_uint64(0))

    def test_a_missing_device_is_an_exception_with_the_cause(self):
        with self.assertRaisesRegex(Exception, "driver|no CUDA device 1000"):
            _library.call("start_trace", 1000, b"unused.csv")
        self.assertFalse(Path("unused.csv").exists())


if __name__ == "__main__":
    unittest.main()
