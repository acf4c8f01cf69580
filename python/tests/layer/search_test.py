"""The layer's search of Python's objects. Its argument is a layer, with its libraries at hand."""

import ctypes
import gc
import os
import sys
import unittest
import weakref


class Tensor:
    pass


class Parameter(Tensor):
    pass


class Storage:
    pass


class SearchTest(unittest.TestCase):
    def setUp(self):
        # The stand-in for CUDA's runtime lacks most functions, and ctypes would bind them all.
        dlopen = ctypes.CDLL(None).dlopen
        dlopen.restype = ctypes.c_void_p
        handle = dlopen(os.fsencode(sys.argv[1]), os.RTLD_LAZY)
        list_instances = ctypes.PyDLL(sys.argv[1], handle=handle).sluice_torch_list_instances
        list_instances.argtypes, list_instances.restype = [ctypes.py_object] * 3, ctypes.py_object
        self.search = lambda: list_instances(gc.get_objects, Tensor, Storage)

    def test_it_finds_old_and_new_instances_and_keeps_none(self):
        instances = [Tensor(), Storage()]
        gc.collect()
        instances.append(Parameter())
        self.assertCountEqual(self.search(), instances)
        alive = weakref.WeakSet(instances)
        instances.clear()
        self.assertEqual((len(alive), self.search()), (0, []))


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
