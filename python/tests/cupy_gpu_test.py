"""sluice.cupy, beside a real PyTorch on a GPU."""

import unittest

import cupy
import torch

import sluice.cupy
import sluice.torch

MIB = 1 << 20


def setUpModule():
    sluice.torch.install(limit_bytes=1024 * MIB)
    cupy.empty(MIB)
    sluice.cupy.install()
    sluice.cupy.install()


class CupyTest(unittest.TestCase):
    def test_the_two_take_turns_in_a_limit_that_fits_one(self):
        for value in range(3):
            array = cupy.full(800 * MIB, value, cupy.uint8)
            self.assertEqual(torch.cuda.memory_allocated(), array.nbytes)
            self.assertEqual(torch.from_dlpack(array).max().item(), value)
            del array
            tensor = torch.full((800 * MIB,), value, dtype=torch.uint8, device="cuda")
            with self.assertRaises(cupy.cuda.memory.OutOfMemoryError) as refusal:
                cupy.empty(800 * MIB, cupy.uint8)
            self.assertIn("verdict", str(refusal.exception.__cause__))
            del tensor, refusal
        self.assertEqual(cupy.get_default_memory_pool().total_bytes(), 0)
        self.assertEqual(cupy.empty(0).size, 0)

    def test_an_array_stays_awake_because_nothing_could_guard_it(self):
        with sluice.torch.Pool("weights") as pool:
            array = cupy.full(MIB, 7, cupy.uint8)
        pool.sleep("discard")
        self.assertEqual(torch.from_dlpack(array).min().item(), 7)

    def test_a_freed_array_goes_to_no_other_stream_while_its_own_uses_it(self):
        stream = cupy.cuda.Stream(non_blocking=True)
        with stream:
            source = cupy.full(64 * MIB, 7, cupy.uint8)
            with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
                torch.cuda._sleep(200_000_000)
            copy = source.copy()
            del source
        torch.zeros(64 * MIB, dtype=torch.uint8, device="cuda")
        stream.synchronize()
        self.assertEqual(torch.from_dlpack(copy).min().item(), 7)


if __name__ == "__main__":
    unittest.main()
