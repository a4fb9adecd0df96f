"""What inspect says of auto, and the script that draws its map."""

import csv
import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from support import ROOT, save, sparse_integers

SHAPE = (2048, 4096)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("layouts") / "model.safetensors"
    full = sparse_integers(SHAPE, 1)
    chance = np.random.default_rng(1).random(SHAPE)
    tensors = {"full": full, "half": full * np.tile(np.float16([1, 0, 0, 1]), SHAPE[1] // 4), "bias": full[0]}
    tensors["strays"] = tensors["half"].copy()
    tensors["strays"][::500, 1] = 1
    save(path, tensors | {"70%": full * (chance < 0.3), "98%": np.tile(full * (chance < 0.02), (4, 1))})
    return path


def estimates(sievemm, line):
    return {tensor["name"]: tensor["estimate"] for tensor in sievemm.json(f"inspect {line}")["tensors"]}


def test_inspect_estimates_each_matrix_for_an_h100(sievemm, model):
    report = sievemm.json(f"inspect {model}")
    assert report["estimated_for"] == {"device": None, "device_name": "H100", "tokens": [1, 8, 16, 64, 2048]}
    found = {tensor["name"]: tensor["estimate"] for tensor in report["tensors"]}
    assert found.pop("bias") is None
    assert {name: one["layouts"] for name, one in found.items()} == {
        "full": ["dense"],
        "half": ["2:4"],
        "strays": ["split"],
        "70%": ["bitmap"],
        "98%": ["gather", "bitmap"],
    }
    for name, one in found.items():
        assert one["dense_bytes"] == (8 if name == "98%" else 2) * SHAPE[0] * SHAPE[1]
        assert one["dense_is_best"] == (name == "full") == (one["bytes"] == one["dense_bytes"])
        assert one["dense_is_best"] == (one["products"][0]["speedup"] <= 1)
    assert [found["98%"]["products"][end]["layout"] for end in (0, -1)] == ["gather", "bitmap"]


def test_the_table_says_that_it_estimates_and_when_dense_is_best(sievemm, model):
    text = sievemm(f"inspect {model}").stdout
    assert "dense is best" in next(line for line in text.splitlines() if line.startswith("full"))
    for part in ("gather+bitmap", "n=1", "n=2048", "H100", "estimates"):
        assert part in text


def test_the_flags_change_what_is_estimated(sievemm, model):
    assert estimates(sievemm, f"{model}:98% --tokens 1,4")["98%"]["layouts"] == ["gather"]
    assert estimates(sievemm, f"{model}:half --dtype s8")["half"]["bytes"] == SHAPE[0] * SHAPE[1] * 5 // 8
    times = [
        estimates(sievemm, f"{model}:full --arch {arch}")["full"]["products"][0]["us"] for arch in ("sm_90", "sm_80")
    ]
    assert times[0] < times[1]


@pytest.mark.parametrize("name", ["full", "half", "strays", "70%", "98%"])
def test_matmul_takes_the_layout_and_about_the_bytes_that_inspect_told(sievemm, model, device, name):
    np.save("x.npy", sparse_integers((3, SHAPE[1]), 1))
    told = estimates(sievemm, f"{model}:{name} --device {device} --tokens 3")[name]
    report = sievemm.json(f"matmul '{model}:{name}' x.npy -o y.npy --device {device}")
    assert [report["layout"]] == told["layouts"]
    on_cpu = 0.01 if report["layout"] == "gather" else 0  # its padding depends on the rows' lengths
    assert report["weight_bytes"] == pytest.approx(told["bytes"], rel=on_cpu if device == "cpu" else 0.25)


def test_a_type_without_a_product_counts_as_f32_and_a_batch_as_all_its_matrices(sievemm):
    save("w.safetensors", {"wide": np.ones((8, 16)), "batch": np.ones((3, 8, 16), np.float16)})
    found = estimates(sievemm, "w.safetensors")
    assert (found["wide"]["dtype"], found["wide"]["bytes"], found["batch"]["bytes"]) == ("f32", 512, 768)
    assert "in f32" in sievemm("inspect w.safetensors").stdout


@pytest.mark.parametrize(
    ("flags", "part"),
    [
        ("--tokens 0", "--tokens"),
        ("--arch sm_120", "sm_80, sm_86, sm_89 or sm_90"),
        ("--arch sm_80 --device cpu", "Leave out one"),
        ("--device auto", "one device"),
        ("--dtype s64", "not s64"),
    ],
)
def test_bad_flags_are_refused(sievemm, flags, part):
    np.save("w.npy", np.ones((4, 4), np.float16))
    sievemm.refuses(f"inspect w.npy {flags}", part)


def draw_map(auto, named):
    """Each row is a provider, a sparsity, a token count, a layout and a time."""
    keys = ("provider", "sparsity", "n", "layout", "us", "m", "k", "dtype")
    with Path("auto.csv").open("w") as file:
        csv.writer(file).writerows([keys, *((*row, 64, 32, "f16") for row in auto)])
    results = [dict(zip(keys, (*row, 64, 32, "f16"), strict=True)) for row in named]
    Path("named.json").write_text(json.dumps({"results": results}))
    line = [sys.executable, ROOT / "scripts/layout_map.py", "auto.csv", "named.json", "-o", "map.svg"]
    return subprocess.run(line, capture_output=True, text=True, check=False)


@pytest.mark.usefixtures("sievemm")
def test_the_map_compares_auto_with_the_best_layout_and_the_peer():
    auto = [("sievemm", 0.9, 1, "gather", 10), ("sievemm", 0.9, 256, "bitmap", 121)]
    peer = [("cublaslt", 0.9, 1, "dense", 40), ("cublaslt", 0.9, 256, "dense", 60.5)]
    named = [("sievemm", 0.9, 1, "gather", 11), ("sievemm", 0.9, 256, "dense", 100)]
    lines = draw_map(auto + peer, named).stdout.splitlines()
    assert "10.0% longer" in lines[0]
    assert "21.0%" in lines[1]
    assert [line.split(": ")[1][:4] for line in lines[2:]] == ["0.50", "4.00"]
    assert {"4.00×", "gather", "0.50×", "bitmap"} < {node.text for node in ElementTree.parse("map.svg").iter()}

    assert "no time of cublaslt" in draw_map(auto, named).stderr
    assert "nothing to compare" in draw_map(auto + peer, named[:1]).stderr
    assert "no verified time" in draw_map([("sievemm", 0.9, 1, "gather", "")], named).stderr
