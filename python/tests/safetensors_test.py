"""The reader of safetensors headers, which needs no PyTorch."""

import json
import tempfile
import unittest
from pathlib import Path

from sluice import _safetensors


def tensor(dtype, shape, start, end):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}


def encode(header, data_bytes=0):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + bytes(data_bytes)


def read(contents):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.safetensors")
        path.write_bytes(contents)
        return _safetensors.read_header(path)


class HeaderTest(unittest.TestCase):
    def test_tensors_come_in_the_files_order(self):
        header = {
            "größe": tensor("BF16", [2, 3], 8, 20),
            "__metadata__": {"format": "pt"},
            "empty": tensor("F32", [0, 5], 8, 8),
            "scalar": tensor("I64", [], 0, 8),
            "packed": tensor("F4", [3, 4], 20, 26),
        }
        text = json.dumps(header, ensure_ascii=False).encode() + b"   "
        entries = read(encode(text, 26))
        self.assertEqual(
            [(e.name, e.dtype, e.shape, e.offset - 8 - len(text), e.size) for e in entries],
            [
                ("scalar", "int64", [], 0, 8),
                ("empty", "float32", [0, 5], 8, 0),
                ("größe", "bfloat16", [2, 3], 8, 12),
                ("packed", "float4_e2m1fn_x2", [3, 2], 20, 6),
            ],
        )
        self.assertEqual(read(encode({})), [])

    def test_a_file_that_is_cut_off_anywhere_says_so(self):
        whole = encode({"a": tensor("U8", [4], 0, 4)}, 4)
        for length in range(len(whole)):
            self.assertRaisesRegex(ValueError, "model.safetensors.*cut off", read, whole[:length])

    def test_a_malformed_file_is_named_with_the_cause(self):
        byte = tensor("U8", [1], 0, 1)
        for contents, cause in [
            (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
            (b"PK\x03\x04\x00\x00\x08\x08 a checkpoint of torch.save", "another format"),
            (encode(b"{"), "line 1"),
            (encode(b'{"\xff": 1}'), "utf-8"),
            (encode(b"[" * 100_000), "recursion"),
            (encode([]), "not a JSON object"),
            (encode({"a": 1}), "'a' lacks"),
            (encode({"a": tensor("U8", [-1], 0, 1)}, 1), "'a' lacks"),
            (encode({"a": tensor("U8", [True], 0, 1)}, 1), "'a' lacks"),
            (encode({"a": tensor("F6_E2M3", [4], 0, 3)}, 3), "no type"),
            (encode({"a": tensor("F4", [3], 0, 2)}, 2), "even length"),
            (encode({"a": tensor("F32", [2], 0, 4)}, 4), "needs 8"),
            (encode({"a": byte, "b": byte}, 1), "'b' does not start"),
            (encode({"a": byte}, 2), "goes on"),
        ]:
            with self.subTest(cause):
                self.assertRaisesRegex(ValueError, f"model.safetensors.*{cause}", read, contents)


if __name__ == "__main__":
    unittest.main()
