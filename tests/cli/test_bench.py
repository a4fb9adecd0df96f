import csv
import json
import os
from pathlib import Path

import numpy as np
import pytest
from support import normal, save

SMALL = "bench --m 96 --k 200 --threads 1"
ALONE = "bench --n 2 --threads 1 --peers none"
MASK = "2, 4, 3\n0 1 3\n2 0 3\n"  # 62.5% zeros


def test_every_case_is_verified_and_timed_beside_its_peer(sievemm, device):
    report = sievemm.json(f"{SMALL} --n 1,5 --sparsity 0.5,70% --dtype bf16 --out-dtype f32 --device {device}")
    rows = {(row["provider"], row["n"], row["sparsity"]): row for row in report["results"]}
    assert all(row["verified"] and row["us"] > 0 for row in rows.values())
    peer = "openblas" if device == "cpu" else "cublaslt"
    if not any(key[0] == peer for key in rows):
        pytest.skip(report["notes"][0])
    for n in (1, 5):
        for sparsity in (0.5, 0.7):
            own, other = rows["sievemm", n, sparsity], rows[peer, n, sparsity]
            assert (own["m"], own["k"], own["dtype"], own["layout"]) == (96, 200, "bf16", "bitmap")
            assert own["bytes"] == own["weight_bytes"] + n * (2 * 200 + 4 * 96)
            assert own["speedup"] == pytest.approx(other["us"] / own["us"])
            assert (own["us_serial"] is None) == (device == "cpu")
    assert len(report["summary"]) == 6


def test_the_cpu_gives_its_median_read_beside_its_best(sievemm, device):
    floor = sievemm.json(f"{ALONE} --m 96 --k 200 --sparsity 0.5 --device {device}")["memory_floor"]
    if device == "cpu":
        assert 0 < floor["median_bytes_per_second"] <= floor["bytes_per_second"]
    else:
        assert floor["median_bytes_per_second"] is None


@pytest.mark.parametrize(
    ("flags", "types"),
    [
        ("--dtype f16,bf16,tf32", [("f16", "f16"), ("bf16", "bf16"), ("tf32", "f32")]),
        ("--dtype e4m3,e5m2,s8 --out-dtype f16", [("e4m3", "f16"), ("e5m2", "f16"), ("s8", "f16")]),
        ("--dtype e4m3,s8 --fast-accumulation", [("e4m3", "bf16"), ("s8", "s32")]),
        ("--dtype s8 --out-dtype s8", [("s8", "s8")]),
    ],
)
def test_a_pattern_runs_in_every_type(sievemm, device, flags, types):
    rows = sievemm.json(f"{SMALL} --n 3 --turns 1 --pattern 2:4 --device {device} {flags}")["results"]
    own = [row for row in rows if row["provider"] == "sievemm"]
    assert [(row["dtype"], row["out_dtype"]) for row in own] == types
    for row in own:
        assert (row["layout"], row["sparsity"], row["verified"]) == ("2:4", 0.5, True)
        assert row["fast_accumulation"] == ("fast" in flags and row["dtype"] == "e4m3")


@pytest.mark.parametrize("flags", ["--dtype f16,bf16,f32,tf32,e4m3,s8", "--dtype e4m3 --fast-accumulation"])
def test_dense_weights_are_unpruned_and_meet_their_peer_on_equal_terms(sievemm, device, flags):
    rows = sievemm.json(f"{SMALL} --n 3 --turns 1 --layout dense --device {device} {flags}")["results"]
    assert {(row["layout"], row["sparsity"], row["verified"]) for row in rows} == {("dense", 0, True)}
    terms = {"sievemm": [], "cublaslt": [], "openblas": []}
    for row in rows:
        terms[row["provider"]].append((row["dtype"], row["out_dtype"], row["fast_accumulation"]))
    assert [dtype for dtype, _, _ in terms["sievemm"]] == flags.split()[1].split(",")
    assert terms["cublaslt"] in ([], terms["sievemm"])


def test_the_dense_suite_multiplies_cubes(sievemm, device):
    for flags, layout in (("", "dense"), ("--pattern 2:4", "2:4")):
        rows = sievemm.json(f"bench --suite dense --m 32,80 --turns 1 --peers none --device {device} {flags}")[
            "results"
        ]
        assert [(row["m"], row["k"], row["n"], row["layout"], row["verified"]) for row in rows] == [
            (side, side, side, layout, True) for side in (32, 80)
        ]


def test_the_layout_follows_the_weights_and_the_weights_the_layout(sievemm):
    weights = normal((40, 64), np.float32)
    np.save("dense.npy", weights)
    np.save("pruned.npy", weights * np.tile([0, 1, 1, 0], 16))
    for flags, layout in {
        "--weights pruned.npy": "2:4",
        "--weights dense.npy --pattern 2:4": "2:4",
        "--m 8 --k 64 --layout 2:4": "2:4",
        "--m 8 --k 64 --pattern 2:4 --layout bitmap": "bitmap",
    }.items():
        (row,) = sievemm.json(f"{ALONE} --turns 1 {flags}")["results"]
        assert (row["layout"], row["sparsity"], row["verified"]) == (layout, 0.5, True)
    sievemm.refuses(f"{ALONE} --device cpu --weights dense.npy --layout 2:4", "row 0")


def test_preparing_is_verified_and_timed_beside_its_bytes(sievemm, device):
    rows = sievemm.json(f"{SMALL} --suite prepare --dtype f16,s8,tf32 --turns 1 --device {device}")["results"]
    unstructured = ["prune", "prune", "pack", "store", "load", "unpack"] if device == "cpu" else []
    assert [row["operation"] for row in rows] == 3 * ["prune", "check", "pack", *unstructured]
    assert all(row["verified"] and row["floor_share"] > 0 and row["n"] is None for row in rows)
    assert [row["bytes"] for row in rows[:2]] == [4 * 96 * 200, 2 * 96 * 200]


def test_the_table_and_the_csv_show_the_same_row(sievemm):
    table = sievemm(f"{SMALL} --sparsity 0.6 --device cpu --peers none --csv rows.csv").stdout
    (row,) = csv.DictReader(Path("rows.csv").read_text().splitlines())
    (line,) = (line for line in table.splitlines() if "96x200" in line)
    assert line.split()[:6] == ["96x200", "16", "60%", "sievemm", "f16", f"{float(row['us']):.2f}"]
    assert line.endswith(row["kernel"])


def test_a_missing_peer_is_a_note_unless_it_was_named(sievemm):
    without = {**os.environ, "SIEVEMM_OPENBLAS": "./absent.so"}
    table = sievemm(f"{SMALL} --sparsity 0.5 --device cpu", env=without).stdout
    assert " ok " in table
    assert "absent.so" in table
    sievemm.refuses(f"{SMALL} --device cpu --peers openblas", "SIEVEMM_OPENBLAS", status=3, env=without)


def openblas_kernels(sievemm, **variables):
    env = {key: value for key, value in os.environ.items() if key != "OPENBLAS_CORETYPE"} | variables
    report = json.loads(sievemm(f"{SMALL} --n 1,2 --sparsity 0.5 --turns 1 --device cpu --json", env=env).stdout)
    kernels = [row["kernel"] for row in report["results"] if row["provider"] == "openblas"]
    return kernels or pytest.skip(report["notes"][0])


def test_openblas_runs_its_kernels_for_the_processors_features_unless_told_otherwise(sievemm):
    features = set(Path("/proc/cpuinfo").read_text().split())
    if "avx2" not in features:
        pytest.skip("Without AVX2, OpenBLAS chooses by itself")
    core = "SkylakeX" if "avx512vl" in features else "Zen" if "AuthenticAMD" in features else "Haswell"
    assert openblas_kernels(sievemm, SIEVEMM_CPU_ISA="portable") == [f"f32 sgemv for {core}", f"f32 sgemm for {core}"]
    held_back = openblas_kernels(sievemm, OPENBLAS_CORETYPE="Nehalem")
    assert held_back[0] == f"f32 sgemv for Nehalem (set by OPENBLAS_CORETYPE, in place of {core})"


def test_a_cpu_report_names_what_it_ran_on_and_each_rows_share_of_the_bandwidth(sievemm):
    env = {**os.environ, "SIEVEMM_CPU_ISA": "portable"}
    line = "bench --m 96 --k 200 --sparsity 0.5 --turns 1 --peers none --device cpu --threads 3"
    report = json.loads(sievemm(f"{line} --json", env=env).stdout)
    assert (report["threads"], report["instruction_set"]) == (3, "portable")
    head, _, _, cells = sievemm(f"{line} --csv rows.csv", env=env).stdout.splitlines()[:4]
    assert head.startswith(f"cpu: {report['device_name']}, portable. Memory floor: bytes at ")
    (row,) = csv.DictReader(Path("rows.csv").read_text().splitlines())
    rate = int(row["bytes"]) / float(row["us"]) / 1e3
    assert f" {rate:.1f} {100 * float(row['floor_share']):3.0f}% " in cells


def test_weights_keep_their_zeros_or_are_pruned(sievemm):
    weights = normal((40, 64), np.float32)
    weights[:10] = 0
    save("model.safetensors", {"a": weights, "b": weights[:1]})
    (row,) = sievemm.json(f"{ALONE} --weights model.safetensors:a")["results"]
    assert (row["m"], row["k"], row["sparsity"], row["weights"]) == (40, 64, 0.25, "model.safetensors:a")
    (row,) = sievemm.json(f"{ALONE} --weights model.safetensors:a --sparsity 75%")["results"]
    assert row["sparsity"] == 0.75


def test_a_mask_is_repeated_and_compared_with_a_uniform_one(sievemm):
    Path("mask.smtx").write_text(MASK)
    rows = sievemm.json(f"{ALONE} --weights mask.smtx --m 64 --k 256 --with-uniform")["results"]
    assert [(row["m"], row["k"], row["sparsity"], row["weights"], row["verified"]) for row in rows] == [
        (64, 256, 0.625, "mask.smtx", True),
        (64, 256, 0.625, None, True),
    ]
    assert [row["uniform_us"] for row in rows] == [rows[1]["us"], None]


def test_dlmc_takes_the_masks_in_and_below_a_folder(sievemm):
    Path("masks/deep").mkdir(parents=True)
    Path("masks/deep/a.SMTX").write_text(MASK)
    Path("masks/empty.smtx").write_text("2, 8, 0\n0 0 0\n\n")
    Path("masks/README").write_text("not a mask")
    rows = sievemm.json(f"{ALONE} --suite dlmc --weights masks")["results"]
    assert [(row["weights"], row["verified"]) for row in rows] == [("deep/a.SMTX", True), ("empty.smtx", True)]
    rows = sievemm.json(f"{ALONE} --suite dlmc --weights masks --sparsity 1")["results"]
    assert [row["weights"] for row in rows] == ["empty.smtx"]


@pytest.mark.parametrize(
    ("flags", "parts"),
    [
        ("--n 1,0", ["--n", "0"]),
        ("--sparsity 70", ["--sparsity", "70"]),
        ("--dtype f16,e2m1", ["e2m1", "e4m3"]),
        ("--pattern 2:4 --sparsity 0.3", ["0.3", "50%"]),
        ("--fast-accumulation", ["--fast-accumulation", "e4m3"]),
        ("--turns 0", ["--turns"]),
        ("--suite model --m 8", ["--m"]),
        ("--suite dense --k 8", ["--k", "--m"]),
        ("--suite prepare --layout dense", ["--layout"]),
        ("--suite prepare --peers openblas", ["--peers"]),
        ("--peers cusparselt", ["cusparselt", "GPU"]),
        ("--peers cusparse", ["cusparse", "GPU"]),
        ("--out-dtype bf16", ["--out-dtype", "bf16"]),
        ("--peers mkl", ["mkl", "openblas"]),
        ("--peers cublaslt", ["cublaslt", "GPU"]),
        ("--weights absent.npy", ["absent.npy"]),
        ("--suite dlmc --weights .", ["no .smtx"]),
        ("--m 64,10000000 --k 1000000", ["10000000x1000000", "GiB"]),
        ("--m 2000000000 --k 2000000000", ["limit"]),
    ],
)
def test_bad_input_is_refused_before_any_work(sievemm, flags, parts):
    sievemm.refuses(f"bench --device cpu --csv rows.csv {flags}", *parts)


@pytest.mark.parametrize("dtype", ["s8", "e4m3"])
def test_small_weights_stay_nonzeros_in_8_bits(sievemm, dtype):
    np.save("w.npy", normal((40, 64), np.float32) * np.tile([1e-4, 0, 0.02, 2], 16))
    (row,) = sievemm.json(f"{ALONE} --device cpu --weights w.npy --dtype {dtype}")["results"]
    assert (row["sparsity"], row["verified"]) == (0.25, True)


def test_weights_that_overflow_are_named(sievemm):
    np.save("w.npy", np.full((4, 4), 1e6))
    sievemm.refuses(f"{ALONE} --device cpu --weights w.npy", "w.npy", "does not fit f16")
