from pathlib import Path

import numpy as np
import pytest
from support import assert_same_bits, load, metadata_of, normal, read_container, save, write_container

VERSION_2 = Path(__file__).with_name("version_2.safetensors")
FLAGS = ["int4", "int4 --group 32 --zero-points", "int8", "int8 --group 64", "e4m3 --group block", "mxfp4", "nvfp4"]


def version_2_weights():
    """What version_2.safetensors holds in int4, with zero points. That file stays as it is."""
    codes = np.arange(3 * 80).reshape(3, 80) * 7 % 16
    return ((codes - [[2], [8], [15]]) * np.repeat([0.5, 2, 0.125], 32)[:80]).astype(np.float16)


def test_version_2_stays_readable(sievemm):
    assert metadata_of(VERSION_2)["sievemm.format_version"] == "2"
    sievemm(f"unpack '{VERSION_2}' --dequantize -o w.npy")
    assert_same_bits(np.load("w.npy"), version_2_weights())


def test_the_parts_are_as_the_manual_says():
    parts = load(VERSION_2)
    codes = np.stack([parts["w"] & 15, parts["w"] >> 4], axis=-1).reshape(3, 80).astype(int) - 8
    group = np.arange(80) // 32
    assert (parts["w_scale"][:, group] * (codes - parts["w_zero_point"][:, group]) == version_2_weights()).all()


@pytest.mark.parametrize("flags", FLAGS)
def test_from_quantize_to_verify(sievemm, flags):
    tensors = {"fc.weight": normal((70, 301)), "fc.bias": normal(70)}
    save("w.safetensors", tensors, {"note": "kept"})
    np.save("x.npy", normal((3, 301), seed=1))
    sievemm(f"quantize w.safetensors --weight-format {flags} -o q.safetensors")
    bias, weight = sievemm.json("inspect q.safetensors")["tensors"]
    assert (bias["weight_format"], weight["weight_format"]) == (None, flags.split()[0])
    assert (weight["shape"], weight["dtype"], weight["form"]) == ([70, 301], "f16", "quantized")

    sievemm("matmul q.safetensors:fc.weight x.npy --bias q.safetensors:fc.bias -o y.npy")
    sievemm("verify q.safetensors:fc.weight x.npy y.npy --bias q.safetensors:fc.bias")
    sievemm("verify w.safetensors:fc.weight x.npy y.npy --bias q.safetensors:fc.bias", status=1)

    for command in ("pack", "unpack"):
        sievemm(f"{command} q.safetensors -o {command}.safetensors")
        assert Path(f"{command}.safetensors").read_bytes() == Path("q.safetensors").read_bytes()
    sievemm("unpack q.safetensors --dequantize -o real.safetensors")
    real = load("real.safetensors")
    assert (sorted(real), metadata_of("real.safetensors")) == (sorted(tensors), {"note": "kept"})
    expected = np.load("x.npy").astype(float) @ real["fc.weight"].T + tensors["fc.bias"]
    np.testing.assert_allclose(np.load("y.npy"), expected, atol=0.06)


@pytest.mark.parametrize(
    ("flags", "version"),
    [("int8", "1"), ("e4m3 --group matrix", "1"), ("int8 --zero-points", "2"), ("int8 --group 32", "2"), ("int4", "2")],
)
def test_a_file_has_the_first_version_that_can_hold_it(sievemm, flags, version):
    np.save("w.npy", normal((8, 64)))
    sievemm(f"quantize w.npy --weight-format {flags} -o q.safetensors")
    assert metadata_of("q.safetensors")["sievemm.format_version"] == version


def test_f64_is_taken_as_f32(sievemm):
    np.save("w.npy", normal((8, 64), np.float64))
    assert sievemm.json("quantize w.npy --weight-format int4 -o q.safetensors")["tensors"][0]["dtype"] == "f32"


def test_pruned_weights_keep_their_pattern_and_in_8_bits_drop_their_zeros(sievemm):
    np.save("w.npy", normal((64, 512)))
    sievemm("prune w.npy --pattern 2:4 -o p.npy")
    sievemm("quantize p.npy --weight-format int8 -o q.safetensors")
    sievemm("check q.safetensors")
    sievemm("pack q.safetensors --pattern 2:4 -o again.safetensors")
    assert Path("q.safetensors").stat().st_size < 0.7 * 64 * 512
    sievemm(f"check '{VERSION_2}'", status=1)


def test_a_quantised_file_is_estimated_multiplied_and_timed(sievemm, device):
    np.save("w.npy", normal((256, 1024)))
    np.save("x.npy", normal((5, 1024)))
    sievemm("prune w.npy --pattern 2:4 -o p.npy")
    sievemm("quantize p.npy --weight-format int4 --zero-points -o q.safetensors")
    assert sievemm.json("inspect q.safetensors")["tensors"][0]["estimate"]["layouts"] == ["2:4"]
    assert "int4" in sievemm.json(f"matmul q.safetensors x.npy -o y.npy --device {device} --block 64x8x256")["kernel"]
    sievemm("verify q.safetensors x.npy y.npy")
    (row,) = sievemm.json(f"bench --weights q.safetensors --device {device} --n 5 --peers none --turns 1")["results"]
    assert (row["weight_format"], row["zero_points"], row["verified"]) == ("int4", True, True)


def test_tile_shapes_follow_the_rules_of_the_quantised_kernel(sievemm):
    assert sievemm.json("tiles --arch sm_90 --weight-format int4 --block 64x8x128")["ok"]
    assert "multiple of 128" in sievemm("tiles --arch sm_90 --weight-format int4 --block 64x8x64", status=1).stdout


@pytest.mark.parametrize(
    ("line", "parts"),
    [
        ("quantize w.npy -o o.safetensors --weight-format int5", ["'int5'", "int4, int8"]),
        ("quantize w.npy -o o.safetensors --weight-format nvfp4 --group 32", ["no group 32"]),
        ("quantize w.npy -o o.npy --weight-format int4", ["o.npy", "quantised"]),
        ("quantize nan.npy -o o.safetensors --weight-format int4", ["tensor 'nan'", "1, 2"]),
        ("quantize q.safetensors -o o.safetensors --weight-format int8", ["tensor 'w'", "unpack --dequantize"]),
        ("prune q.safetensors --sparsity 0.5 -o o.safetensors", ["unpack --dequantize"]),
        ("unpack q.safetensors -o o.npy", ["--dequantize"]),
        ("matmul q.safetensors w.npy -o y.npy --transpose w", ["quantised"]),
        ("matmul q.safetensors w.npy -o y.npy --device cpu --layout gather", ["no gather layout"]),
        ("precompile -o kernels --scale-dtype f32", ["--weight-format"]),
        ("precompile -o kernels --weight-format int4 --scale-dtype s8", ["scales are s8"]),
        ("precompile -o kernels --weight-format int4 --dtype f32", ["f16 or bf16"]),
        ("precompile -o kernels --weight-format int4 --layout bitmap", ["no bitmap layout"]),
        ("bench --group 32", ["--weight-format"]),
        ("bench --weight-format int4 --dtype s8", ["s8"]),
    ],
)
def test_refusals(sievemm, line, parts):
    w = normal((8, 64))
    np.save("w.npy", w)
    w[1, 2] = np.nan
    np.save("nan.npy", w)
    sievemm("quantize w.npy --weight-format int4 -o q.safetensors")
    sievemm.refuses(line, *parts)


@pytest.mark.parametrize(
    ("old", "new"), [("[1,32]", "[1,33]"), ("[3,80]", "[3,79]"), (',"_zero_point"', ""), ("} ", "}")]
)
def test_a_damaged_description(sievemm, old, new):
    header, data = read_container(VERSION_2)
    entries = header["__metadata__"]
    entries["sievemm_quantized.w"] = entries["sievemm_quantized.w"].replace(old, new)
    write_container("q.safetensors", header, data)
    sievemm.refuses("unpack q.safetensors --dequantize -o o.safetensors", "q.safetensors", "'w'", "checksum")


def test_bench_verifies_quantised_weights(sievemm):
    line = "bench --m 96 --k 200 --n 1,5 --sparsity 0 --dtype bf16 --turns 1 --peers none --device cpu"
    rows = sievemm.json(f"{line} --weight-format int4 --zero-points")["results"]
    assert [(row["weight_format"], row["group"], row["zero_points"], row["verified"]) for row in rows] == [
        ("int4", "128", True, True)
    ] * 2
