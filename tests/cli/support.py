"""Runs the command, and reads and writes its files without any of its code."""

import json
import os
import shlex
import struct
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import safetensors

ROOT = Path(__file__).resolve().parents[2]
BINARY = (ROOT / os.environ.get("SIEVEMM_BIN", "build/bin/sievemm")).resolve()
DATA = (ROOT / os.environ.get("SIEVEMM_TEST_DATA", "../shared/data")).resolve()

# sievemm's name: (safetensors' name, NumPy's type)
TYPES = {
    "f16": ("F16", np.float16),
    "bf16": ("BF16", ml_dtypes.bfloat16),
    "f32": ("F32", np.float32),
    "f64": ("F64", np.float64),
    "e4m3": ("F8_E4M3", ml_dtypes.float8_e4m3fn),
    "e5m2": ("F8_E5M2", ml_dtypes.float8_e5m2),
    "e4m3fnuz": ("F8_E4M3FNUZ", ml_dtypes.float8_e4m3fnuz),
    "e5m2fnuz": ("F8_E5M2FNUZ", ml_dtypes.float8_e5m2fnuz),
    "s8": ("I8", np.int8),
    "s16": ("I16", np.int16),
    "s32": ("I32", np.int32),
    "s64": ("I64", np.int64),
    "u8": ("U8", np.uint8),
    "u16": ("U16", np.uint16),
    "u32": ("U32", np.uint32),
    "u64": ("U64", np.uint64),
    "bool": ("BOOL", np.bool_),
}
NUMPY_TYPES = dict(TYPES.values())
TYPE_CODES = {np.dtype(dtype): code for code, dtype in TYPES.values()}


class Sievemm:
    def __call__(self, line, status=0, **options):
        result = subprocess.run([BINARY, *shlex.split(line)], capture_output=True, text=True, check=False, **options)
        assert result.returncode == status, result.stderr + result.stdout
        return result

    def json(self, line, status=0):
        return json.loads(self(f"{line} --json", status).stdout)

    def refuses(self, line, *parts, status=2, lines=1, **options):
        """One message that holds every part, nothing on standard output, and no file made or changed."""
        before = folder_contents()
        result = self(line, status, **options)
        assert result.stdout == ""
        assert result.stderr.startswith(f"sievemm {line.split()[0]}: ")
        assert result.stderr.count("\n") == lines, result.stderr
        for part in parts:
            assert part in result.stderr
        assert folder_contents() == before


def folder_contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def write_container(path, header, data):
    text = json.dumps(header).encode()
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + data)


def read_container(path):
    content = Path(path).read_bytes()
    end = 8 + struct.unpack_from("<Q", content)[0]
    return json.loads(content[8:end]), content[end:]


def save(path, tensors, metadata=None):
    """Writes safetensors in any type, with no care for alignment. A lone array gets the name w."""
    header, data = {"__metadata__": metadata} if metadata else {}, b""
    for name, array in (tensors if isinstance(tensors, dict) else {"w": tensors}).items():
        offsets = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": TYPE_CODES[array.dtype], "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    write_container(path, header, data)


def load(path):
    """Through the safetensors package, which also checks that the file is valid."""
    return {
        name: np.frombuffer(tensor["data"], NUMPY_TYPES[tensor["dtype"]]).reshape(tensor["shape"])
        for name, tensor in safetensors.deserialize(Path(path).read_bytes())
    }


def metadata_of(path):
    return read_container(path)[0].get("__metadata__", {})


def assert_same_bits(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_array_equal(
        np.frombuffer(actual.tobytes(), np.uint8), np.frombuffer(expected.tobytes(), np.uint8)
    )


def sparse_integers(shape, density, dtype=np.float16, seed=0):
    """From 1 to 4 in magnitude, which every type holds and whose sums are exact."""
    random = np.random.default_rng(seed)
    values = random.integers(1, 5, shape) * random.choice([-1, 1], shape)
    return np.where(random.random(shape) < density, values, 0).astype(dtype)


def normal(shape, dtype=np.float16, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)
