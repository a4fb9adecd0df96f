import os
import re

import numpy as np
import pytest
from support import ROOT, sparse_integers

BARE = {**os.environ, "CUDA_VISIBLE_DEVICES": "", "SIEVEMM_NVRTC": "./absent.so"}
UNEVEN = "--block 128x128x32 --warp 48x64x32"
MATMUL = "matmul w.npy x.npy -o y.npy"
BENCH = "bench --m 70 --k 96 --n 3 --sparsity 0.5 --turns 1 --threads 1 --peers none"


@pytest.fixture
def product(sievemm):
    w, x = sparse_integers((70, 96), 0.7), sparse_integers((3, 96), 1, seed=1)
    np.save("w.npy", w)
    np.save("x.npy", x)
    return x.astype(np.float32) @ w.astype(np.float32).T


@pytest.mark.parametrize(("arch", "most_bytes"), [("sm_80", 163 << 10), ("sm_89", 99 << 10), ("SM_90a", 227 << 10)])
def test_the_list_has_each_shapes_resources(sievemm, arch, most_bytes):
    line = f"tiles --dtype s8 --out-dtype f16 --arch {arch}"
    tiles = sievemm.json(line)["tiles"]
    table = sievemm(line, env=BARE).stdout
    assert any(tile["warp"] is None for tile in tiles) == ("90" in arch)
    for tile in tiles:
        assert (tile["ok"], tile["reason"]) == (True, None)
        assert tile["warps"] > 1 and 0 < tile["registers"] <= 255 and 0 < tile["shared_bytes"] <= most_bytes
        assert re.search(f" {tile['block']} +{tile['warp'] or '-'} +{tile['instruction']} ", table)


def test_a_block_alone_takes_the_architectures_own_kernel(sievemm):
    assert sievemm.json("tiles --block 128x128x64 --arch sm_90")["tiles"][0]["warpgroup"] == "64x128x64"
    assert sievemm.json("tiles --block 128x128x64 --arch sm_80")["tiles"][0]["warp"] == "64x64x64"


def test_a_refusal_has_the_rule_and_shapes_that_work(sievemm):
    report = sievemm.json(f"tiles {UNEVEN}", 1)
    (tile,) = report["tiles"]
    assert (tile["block"], tile["warp"], tile["ok"], tile["warps"]) == ("128x128x32", "48x64x32", False, None)
    assert "M is 128" in tile["reason"]
    assert [other["block"] for other in report["nearest"]] == ["144x128x32", "96x128x32"]


def test_the_manual_shows_what_is_printed(sievemm):
    examples = re.findall(r"```\n\$ sievemm (.*)\n([^`]*)```", (ROOT / "docs/reference/tiles.md").read_text())
    assert len(examples) == 2
    for line, text in examples:
        assert sievemm(line, 1 if "refused" in text else 0).stdout == text


@pytest.mark.parametrize(
    ("flags", "parts"),
    [
        ("--arch sm_75", ["'sm_75'", "sm_80"]),
        ("--warp 64x64", ["--warp", "MxNxK"]),
        ("--block 0x8x64", ["--block", "'0'"]),
        ("--dtype f32 --layout 2:4", ["2:4", "tf32"]),
        ("--dtype f64", ["f64"]),
        ("--out-dtype s8", ["--out-dtype", "f16 or f32"]),
        ("--fast-accumulation", ["e4m3"]),
    ],
)
def test_bad_usage_is_no_verdict(sievemm, flags, parts):
    sievemm.refuses(f"tiles {flags}", *parts)


@pytest.mark.parametrize("line", [MATMUL, BENCH])
def test_products_refuse_what_tiles_does(sievemm, product, device, line):
    reason = sievemm.json(f"tiles {UNEVEN}", 1)["tiles"][0]["reason"]
    sievemm.refuses(f"{line} {UNEVEN} --device {device}", reason, "--block 144x128x32 --warp 48x64x32")


@pytest.mark.parametrize("line", [MATMUL, BENCH])
def test_products_warn_of_a_slow_shape(sievemm, product, device, line):
    assert "one warp" in sievemm(f"{line} --block 32x16x64 --warp 32x16x64 --device {device}").stderr
    assert "warning" not in sievemm(f"{line} --warp 32x16x64 --device {device}").stderr


def test_auto_takes_a_layout_that_can_run_the_shape(sievemm, product, device):
    line = f"{MATMUL} --out-dtype f32 --device {device}"
    for shape, layout in (
        ("--block 64x16x64 --warp 16x16x64", "bitmap"),
        ("--block 64x16x48 --warp 16x16x48", "dense"),
    ):
        result = sievemm(f"{line} {shape}")
        assert f"layout {layout}," in result.stdout
        assert ("Using the layout dense" in result.stderr) == (layout == "dense")
        np.testing.assert_array_equal(np.load("y.npy"), product)
    sievemm.refuses(f"{line} {shape} --layout bitmap", "K is 48")
