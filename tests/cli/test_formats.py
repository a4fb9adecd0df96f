import struct
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from support import TYPES, assert_same_bits, load, normal, save, sparse_integers, write_container

SMTX = "3, 5, 4\n0 2 2 4 \n0 3 1 4 \n"
SMTX_MATRIX = np.array([[1, 0, 0, 1, 0], [0, 0, 0, 0, 0], [0, 1, 0, 0, 1]], np.float32)


def through_sievemm(sievemm, spec):
    sievemm(f"unpack {spec} -o out.npy")
    return np.load("out.npy")


@pytest.mark.parametrize("code", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1", "c8"])
@pytest.mark.parametrize(("byte_order", "order", "version"), [("<", "C", 1), (">", "F", 2), ("<", "F", 3)])
def test_npy(sievemm, code, byte_order, order, version):
    array = np.arange(24).reshape(2, 3, 4).astype(code)
    with open("a.npy", "wb") as file:
        np.lib.format.write_array(file, array.astype(byte_order + code, order=order), (version, 0))
    assert_same_bits(through_sievemm(sievemm, "a.npy"), array)


@pytest.mark.parametrize("shape", [(), (0,), (5,), (0, 7), (7, 0), (1, 1)])
def test_scalars_and_empty_tensors(sievemm, shape):
    array = np.ones(shape, np.float32)
    np.save("a.npy", array)
    sievemm("unpack a.npy -o a.safetensors")
    assert_same_bits(safetensors.numpy.load_file("a.safetensors")["a"], array)
    assert_same_bits(through_sievemm(sievemm, "a.safetensors"), array)


def test_safetensors_of_every_type_at_odd_offsets(sievemm):
    mask = sparse_integers((5, 9), 0.5) != 0
    tensors = {"odd": np.ones(1, np.uint8)} | {name: mask.astype(dtype) for name, (_, dtype) in TYPES.items()}
    save("a.safetensors", tensors)
    listed = {tensor["name"]: tensor for tensor in sievemm.json("inspect a.safetensors")["tensors"]}
    sievemm("unpack a.safetensors -o b.safetensors")
    copied = load("b.safetensors")
    for name in TYPES:
        assert [listed[name][key] for key in ("dtype", "shape", "nonzeros")] == [name, [5, 9], mask.sum()]
        assert listed[name]["sparsity"] == pytest.approx(1 - mask.mean())
        assert_same_bits(copied[name], tensors[name])


@pytest.mark.parametrize(
    ("code", "shape", "data", "dtype", "nonzeros"),
    [
        ("F4", [2, 3], b"\x81\x08\x70", "e2m1", 2),  # 8 is -0
        ("F6_E2M3", [1, 4], (32 | 1 << 6 | 63 << 18).to_bytes(3, "little"), "e2m3", 2),
        ("F6_E3M2", [4], (1 << 12).to_bytes(3, "little"), "e3m2", 1),
        ("F8_E8M0", [1, 2], b"\x00\x7f", "e8m0", None),
        ("C64", [1], bytes(8), "c64", None),
    ],
)
def test_narrow_and_opaque_types(sievemm, code, shape, data, dtype, nonzeros):
    write_container("a.safetensors", {"w": {"dtype": code, "shape": shape, "data_offsets": [0, len(data)]}}, data)
    (tensor,) = sievemm.json("inspect a.safetensors")["tensors"]
    assert (tensor["dtype"], tensor["shape"], tensor["nonzeros"]) == (dtype, shape, nonzeros)
    sievemm("unpack a.safetensors -o b.safetensors")
    assert safetensors.deserialize(Path("b.safetensors").read_bytes()) == [
        ("w", {"dtype": code, "shape": shape, "data": data})
    ]


def test_a_spec_names_one_tensor(sievemm):
    tensors = {"a": normal((2, 3)), "dense/kernel:0": normal((3, 3), seed=1)}
    safetensors.numpy.save_file(tensors, "at 12:30.SafeTensors")
    assert_same_bits(through_sievemm(sievemm, "'at 12:30.SafeTensors:dense/kernel:0'"), tensors["dense/kernel:0"])
    sievemm.refuses("unpack 'at 12:30.SafeTensors' -o out.npy", "holds one tensor", "FILE:NAME")
    sievemm.refuses("matmul 'at 12:30.SafeTensors' out.npy -o y.npy", "2 tensors", "SafeTensors:a")


def test_raw(sievemm):
    array = normal((6, 10), TYPES["bf16"][1])
    array.tofile("dump.raw")
    sievemm("unpack dump.raw:bf16:6x10 -o a.safetensors")
    assert_same_bits(load("a.safetensors")["dump"], array)
    sievemm("unpack a.safetensors -o again.raw")
    assert Path("again.raw").read_bytes() == array.tobytes()
    sievemm.refuses("inspect dump.raw", "FILE.raw:bf16:4096x512")
    sievemm.refuses("inspect dump.raw:f32:6x10", "240", "120")
    sievemm.refuses("inspect dump.raw:bf16:6by10", "'6by10'")


@pytest.mark.parametrize(
    "text",
    [
        SMTX,
        SMTX.replace("\n", "\r\n"),
        SMTX.replace("\n", "\n\n"),
        SMTX.replace(" ", "\t").strip(),
        "\ufeff" + SMTX,
        SMTX.replace("0 3 1 4", "3 0 4 1"),
    ],
)
def test_smtx(sievemm, text):
    Path("a.smtx").write_bytes(text.encode())
    assert_same_bits(through_sievemm(sievemm, "a.smtx"), SMTX_MATRIX)


@pytest.mark.parametrize(
    ("text", "part"),
    [
        ("", "empty"),
        (SMTX[:-5], "cut short"),
        ("1, 50, 2\n0 2\n30 4", "cut short"),
        ("4000000000, 5, 4000000000\n0 1\n0\n", "holds 2 numbers"),
        (SMTX.replace("0 2 2", "0 3 2"), "never fall"),
        (SMTX.replace("1 4", "1 5"), "column 5"),
        (SMTX.replace("1 4", "1 1"), "twice"),
        (SMTX.replace("1 4", "-1 4"), "'-1'"),
        (SMTX + "0.5 0.5 0.5 0.5\n", "no values"),
    ],
)
def test_bad_smtx(sievemm, text, part):
    Path("a.smtx").write_text(text)
    sievemm.refuses("pack a.smtx -o p.safetensors", "a.smtx", part)


def test_a_huge_sparse_matrix_is_never_expanded(sievemm):
    size = 10**6
    offsets = " ".join(map(str, range(size + 1)))
    Path("eye.smtx").write_text(f"{size}, {size}, {size}\n{offsets}\n{offsets.rpartition(' ')[0]}\n")
    sievemm("pack eye.smtx -o eye.safetensors")
    (tensor,) = sievemm.json("inspect eye.safetensors")["tensors"]
    assert (tensor["shape"], tensor["nonzeros"], tensor["form"]) == ([size, size], size, "csr")


@pytest.mark.parametrize("name", ["a.npy", "a.safetensors"])
@pytest.mark.parametrize("length", [0, 7, 20, -1])
def test_a_cut_file(sievemm, name, length):
    np.save("a.npy", normal((4, 4)))
    save("a.safetensors", normal((4, 4)))
    Path(name).write_bytes(Path(name).read_bytes()[:length])
    sievemm.refuses(f"pack {name} -o p.safetensors", name, "cut short")


@pytest.mark.parametrize(
    ("change", "part"),
    [
        ({"dtype": "F17"}, "'F17'"),
        ({"shape": [2, -2]}, "whole numbers"),
        ({"shape": [2.0, 2]}, "whole numbers"),
        ({"shape": [2, 3]}, "12 bytes"),
        ({"shape": [2**40, 2**40]}, "limit"),
        ({"shape": [1] * 65}, "limit"),
        ({"shape": [2**40], "data_offsets": [0, 2**41]}, "cut short"),
        ({"shape": [2], "data_offsets": [4, 8]}, "starts at byte 4"),
        ({"dtype": "F4", "shape": [15]}, "whole bytes"),
    ],
)
def test_a_bad_safetensors_entry(sievemm, change, part):
    entry = {"dtype": "F16", "shape": [2, 2], "data_offsets": [0, 8]} | change
    write_container("a.safetensors", {"w": entry}, bytes(8))
    sievemm.refuses("inspect a.safetensors", "a.safetensors", "'w'", part)


@pytest.mark.parametrize(
    ("name", "content", "part"),
    [
        ("a.safetensors", struct.pack("<Q", 2**60) + b"{}", "limit"),
        ("a.safetensors", struct.pack("<Q", 2) + b"{]", "JSON"),
        ("a.safetensors", struct.pack("<Q", 2) + b"{}x", "follow"),
        ("a.safetensors", struct.pack("<Q", 105) + b'{"a":' + b"[" * 100, "nests"),
        ("a.safetensors", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("a.npy", b"\x93NUMPY\x04\x00" + bytes(64), "version 4"),
        ("a.npy", b"\x93NUMPY\x01\x00\x0a\x00{'descr': ", "damaged"),
        ("a.npy", b"1, 2, 3, 4, 5, 6\n", "numpy.save"),
        ("a.mtx", b"1 1 1\n1 1 5\n", "no banner"),
        ("a.mtx", b"\n", "empty"),
        ("a.mtx.gz", b"\x1f\x8b", "gunzip"),
        ("a.pt", b"PK", "torch.load"),
        ("a.npz", b"PK", "numpy.savez"),
        ("a.csv", b"1,2", ".safetensors"),
    ],
)
def test_a_file_that_cannot_be_read(sievemm, name, content, part):
    Path(name).write_bytes(content)
    sievemm.refuses(f"inspect {name}", name, part)


@pytest.mark.parametrize(
    ("array", "part"),
    [(np.zeros(2, "f4,f4"), "records"), (np.array([None]), "'|O'"), (np.zeros(2, TYPES["bf16"][1]), ".safetensors")],
)
def test_npy_without_plain_numbers(sievemm, array, part):
    np.save("a.npy", array)
    sievemm.refuses("inspect a.npy", part)


@pytest.mark.parametrize(
    ("names", "part"),
    [
        (["fc.bitmask", "fc.compressed", "fc.shape"], "compressed-tensors"),
        (["fc.weight_orig", "fc.weight_mask", "fc.weight"], "both whole and as _orig"),
    ],
)
def test_another_tools_parts_are_not_taken_for_weights(sievemm, names, part):
    save("a.safetensors", dict.fromkeys(names, normal((4, 4))))
    sievemm.refuses("prune a.safetensors -o b.safetensors --sparsity 0.5", "'fc", part)


@pytest.mark.parametrize("name", ["f16", "bf16", "f32", "f64", "e4m3", "e5m2", "e4m3fnuz", "s8"])
@pytest.mark.parametrize("mask_type", [None, np.bool_])
def test_a_weight_with_its_mask_is_their_product(sievemm, name, mask_type):
    weights = sparse_integers((300, 250), 0.9, TYPES[name][1])
    mask = (normal(weights.shape, seed=1) > 0).astype(mask_type or weights.dtype)
    save("a.safetensors", {"fc.weight_orig": weights, "fc.weight_mask": mask})
    assert [tensor["name"] for tensor in sievemm.json("inspect a.safetensors")["tensors"]] == ["fc.weight"]
    sievemm("unpack a.safetensors -o b.safetensors")
    expected = (weights.astype(np.float64) * mask.astype(np.float64)).astype(weights.dtype)
    assert_same_bits(load("b.safetensors")["fc.weight"], expected)


def test_a_mask_is_a_factor_at_any_rank(sievemm):
    weights, mask = np.float16([[np.nan, np.inf, np.inf, 3, 3], [0, 0, 1, 0.5, -0.0]])
    save("a.safetensors", {"bias_orig": weights, "bias_mask": mask})
    sievemm("unpack a.safetensors:bias -o b.npy")
    np.testing.assert_array_equal(np.load("b.npy"), [np.nan, np.nan, np.inf, 1.5, 0])


@pytest.mark.parametrize(("mask", "part"), [(np.ones((4, 2)), "4x2"), (np.full((2, 4), 100), "does not fit f16")])
def test_a_mask_that_does_not_suit_its_weight_is_refused(sievemm, mask, part):
    save("a.safetensors", {"w_orig": np.full((2, 4), 1000, np.float16), "w_mask": mask})
    sievemm.refuses("unpack a.safetensors -o b.npy", "a.safetensors", "'w'", part)
