"""Gzipped files, and the archives of NumPy and SciPy."""

import gzip
import io
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from support import assert_same_bits, load, normal, sparse_integers

BANNER = b"%%MatrixMarket matrix coordinate real general\n"
MTX = BANNER + b"2 3 2\n1 3 1.5\n2 1 -2\n"


def unpacked(sievemm, spec):
    sievemm(f"unpack {spec} -o out.safetensors")
    return load("out.safetensors")


def npy(array):
    stored = io.BytesIO()
    np.save(stored, array)
    return stored.getvalue()


def npy_header(shape):
    stored = io.BytesIO()
    np.lib.format.write_array_header_1_0(stored, {"descr": "|u1", "fortran_order": False, "shape": shape})
    return stored.getvalue()


def write_zip(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile("w.npz", "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("w.mtx.gz", gzip.compress(MTX), [[0, 0, 1.5], [-2, 0, 0]]),
        ("w.MTX.GZ", gzip.compress(MTX[:50]) + gzip.compress(MTX[50:]), [[0, 0, 1.5], [-2, 0, 0]]),
        ("w.mtx.gz", MTX, [[0, 0, 1.5], [-2, 0, 0]]),
        ("w.smtx.gz", gzip.compress(b"2, 3, 2\n0 1 2\n2 0\n"), [[0, 0, 1], [1, 0, 0]]),
        ("w.npy.gz", gzip.compress(npy(np.array([[1, 2], [3, 4]], ">f4").T)), [[1, 3], [2, 4]]),
    ],
    ids=["mtx", "two members", "unpacked by a browser", "smtx", "npy"],
)
def test_a_gzipped_file(sievemm, name, content, expected):
    Path(name).write_bytes(content)
    assert unpacked(sievemm, name)["w"].tolist() == expected


def test_long_files_with_long_runs_of_zeros(sievemm):
    w = np.zeros((1024, 1024), np.float32)
    w[[0, 500, 1023]] = normal((3, 1024), np.float32)
    np.savez_compressed("w.npz", w=w)
    Path("w.npy.gz").write_bytes(gzip.compress(npy(w)))
    with gzip.open("w.mtx.gz", "wb") as file:
        scipy.io.mmwrite(file, w.astype(float))
    for name in ["w.npz", "w.npy.gz", "w.mtx.gz"]:
        np.testing.assert_array_equal(unpacked(sievemm, name)["w"], w)


@pytest.mark.parametrize(
    ("name", "content", "part"),
    [
        ("w.mtx.gz", gzip.compress(MTX)[:-4], "cut short"),
        ("w.mtx.gz", gzip.compress(MTX)[:-8] + bytes(8), "damaged"),
        ("w.mtx.gz", gzip.compress(MTX + b"1 1 1\n"), "Line 5"),
        ("w.mtx.gz", gzip.compress(BANNER + b"4000000000 1 0\n"), "2^24 rows"),
        ("w.mtx.gz", gzip.compress(MTX) + gzip.compress(b"\n" * 2**20) * 2**8, "limit of 64 MiB"),
        ("w.npy.gz", gzip.compress(npy(np.ones(4)))[:-8] + bytes(8), "damaged"),
        ("w.npy.gz", gzip.compress(npy_header((2**40,))), "cut short"),
        ("w.npy.gz", gzip.compress(npy_header((4,))) + gzip.compress(bytes(2**20)) * 2**10, "unpacks to more"),
        ("w.safetensors.gz", gzip.compress(b""), "gunzip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_gzipped_file(sievemm, name, content, part):
    Path(name).write_bytes(content)
    sievemm.refuses(f"inspect {name}", name, part)


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("zip64", [False, True])
def test_the_arrays_of_numpy(sievemm, monkeypatch, write, zip64):
    if zip64:
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1)
    arrays = {
        "fc.weight": normal((5, 8)),
        "a/é": normal((8, 5), np.float32).T,
        "format": np.int64(3)[...],
        "data": np.zeros((0, 4), bool),
    }
    write("w.npz", **arrays)
    assert (b"PK\6\6" in Path("w.npz").read_bytes()) == zip64
    stored = unpacked(sievemm, "w.npz")
    assert stored.keys() == arrays.keys()
    for name, array in arrays.items():
        assert_same_bits(stored[name], array)
    assert list(unpacked(sievemm, "w.npz:fc.weight")) == ["fc.weight"]


def test_an_array_of_objects_is_refused_and_spoils_no_other(sievemm):
    np.savez("w.npz", w=np.eye(2), notes=np.array([None]))
    sievemm.refuses("inspect w.npz", "'notes'", "'|O'")
    assert unpacked(sievemm, "w.npz:w")["w"].tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("content", "method", "part"),
    [
        (npy_header((2**40,)), zipfile.ZIP_DEFLATED, "cut short"),
        (npy_header((8,)) + bytes(7), zipfile.ZIP_STORED, "cut short"),
        (npy_header((8,)) + bytes(2**22), zipfile.ZIP_DEFLATED, "unpacks to more"),
        (npy_header((2**25, 0)), zipfile.ZIP_DEFLATED, "2^24 rows"),
        (npy(np.ones(2)), zipfile.ZIP_BZIP2, "method 12"),
    ],
    ids=["announces much", "short", "long", "empty rows", "bzip2"],
)
def test_a_bad_member(sievemm, content, method, part):
    write_zip({"a.npy": content}, method)
    sievemm.refuses("inspect w.npz", "w.npz", "'a'", part)


def test_a_damaged_archive(sievemm):
    write_zip({"a.npy": npy(np.frombuffer(b"12345678", np.uint8))}, zipfile.ZIP_STORED)
    whole = Path("w.npz").read_bytes()
    start, end = whole.index(b"PK\1\2"), whole.index(b"PK\5\6")
    directory = whole[start:end] * 9
    overlapping = whole[:start] + directory + struct.pack("<4s4xHHII2x", b"PK\5\6", 9, 9, len(directory), start)
    for content, part in [
        (whole.replace(b"12345678", b"12345679"), "checksum"),
        (whole[:-30], "cut short"),
        (whole.replace(b"a.npy", b"b.npy", 1), "two names"),
        (b"more" + whole, "directory"),
        (overlapping, "more bytes than the file has"),
    ]:
        Path("w.npz").write_bytes(content)
        sievemm.refuses("inspect w.npz", "w.npz", part)
    write_zip({"a.npy": npy(np.ones(2)), "a": npy(np.zeros(2))})
    sievemm.refuses("inspect w.npz", "'a' twice")


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "dia"])
@pytest.mark.parametrize(("dtype", "density"), [(np.float32, 0.3), (np.int8, 0.3), (bool, 0.3), (np.float64, 0)])
@pytest.mark.parametrize("shape", [(6, 12), (12, 6)])
def test_a_matrix_of_scipy(sievemm, form, dtype, density, shape):
    w = sparse_integers(shape, density, dtype)
    matrix = scipy.sparse.bsr_array(w, blocksize=(2, 3)) if form == "bsr" else scipy.sparse.coo_matrix(w).asformat(form)
    scipy.sparse.save_npz("w.npz", matrix, compressed=dtype is not bool)
    assert sievemm.json("inspect w.npz")["tensors"][0]["form"] == "csr"
    assert_same_bits(unpacked(sievemm, "w.npz")["w"], w)


def save_csr(**changes):
    arrays = {"format": "csr", "shape": [2, 3], "data": [1.0, 2, 4, 8], "indices": [2, 0, 2, 1], "indptr": [0, 3, 4]}
    np.savez("w.npz", **{name: array for name, array in (arrays | changes).items() if array is not None})


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int8, np.int64, np.uint64])
def test_entries_come_in_any_order_and_are_added(sievemm, dtype):
    save_csr(data=np.array([1, 2, 4, 8], dtype))
    assert_same_bits(unpacked(sievemm, "w.npz")["w"], np.array([[2, 0, 5], [0, 8, 0]], dtype))


def test_the_padding_of_diagonals_is_no_entry(sievemm):
    matrix = scipy.sparse.dia_array((np.arange(1.0, 16).reshape(3, 5), [-1, 2, 9]), shape=(3, 4))
    scipy.sparse.save_npz("w.npz", matrix)
    assert unpacked(sievemm, "w.npz")["w"].tolist() == [[0, 0, 8, 0], [1, 0, 0, 9], [0, 2, 0, 0]]


@pytest.mark.parametrize(
    ("changes", "part"),
    [
        ({"indices": [2, 0, 3, 1]}, "outside the 2x3"),
        ({"indices": [2, 0, -1, 1]}, "outside the 2x3"),
        ({"indices": [2.0, 0, 2, 1]}, "'indices'"),
        ({"indptr": [0, 3, 5]}, "'indptr'"),
        ({"indptr": [0, 3, 2]}, "'indptr'"),
        ({"indptr": [1, 3, 4]}, "'indptr'"),
        ({"indptr": [0, 4]}, "'indptr'"),
        ({"indptr": None}, "lacks the array 'indptr'"),
        ({"data": np.array([100, 1, 100, 1], np.int8)}, "more than s8 holds"),
        ({"data": np.array([2**62, 1, 2**62, 1])}, "more than s64 holds"),
        ({"data": np.ones(4, np.complex64)}, "complex"),
        ({"shape": [2, 3, 4]}, "3 dimensions"),
        ({"shape": [2, 2**32]}, "limit"),
        ({"format": "lil"}, "'lil'"),
        ({"format": "coo", "shape": [2**31, 3], "row": [0] * 4, "col": [0] * 4}, "2^24 rows"),
    ],
)
def test_a_bad_matrix_of_scipy(sievemm, changes, part):
    save_csr(**changes)
    sievemm.refuses("inspect w.npz", "w.npz", part)


@pytest.mark.parametrize("name", ["out.npz", "out.mtx.gz"])
def test_compressed_files_are_not_written(sievemm, name):
    np.save("w.npy", np.eye(2))
    sievemm.refuses(f"unpack w.npy -o {name}", name, "no format that sievemm writes")
