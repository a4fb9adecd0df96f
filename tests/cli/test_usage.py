import os
import re
import resource

import numpy as np
import pytest
from support import ROOT, normal, save

COMMANDS = [
    "info",
    "inspect",
    "prune",
    "check",
    "compress",
    "pack",
    "unpack",
    "matmul",
    "verify",
    "bench",
    "tiles",
    "tune",
    "fit",
    "precompile",
]
NO_GPU = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}


@pytest.fixture(autouse=True)
def operands(sievemm):
    np.save("w.npy", normal((64, 96)))
    np.save("x.npy", normal((3, 96)))


def test_version(sievemm):
    assert sievemm("--version").stdout == f"sievemm {sievemm.json('info')['version']}\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_help_and_manual_name_every_option(sievemm, command):
    assert command in sievemm("--help").stdout
    manual = "".join(page.read_text() for page in (ROOT / "docs").rglob("*.md"))
    options = re.findall(r"--[a-z-]+", sievemm(f"{command} --help").stdout)
    assert "--json" in options
    assert [option for option in options if option not in manual] == []


def test_a_missing_or_unknown_command_lists_the_known_ones(sievemm):
    assert "inspect, prune" in sievemm("", 2).stderr
    assert "sievemm: 'multiply' is not a command" in sievemm("multiply w.npy", 2).stderr


def test_info_says_why_there_is_no_gpu(sievemm):
    processor = sievemm.json("info")["devices"][0]
    assert processor["device"] == "cpu"
    assert processor["threads"] >= 1
    text = sievemm("info", env=NO_GPU).stdout
    assert processor["instruction_set"] in text
    assert "no GPU" in text


@pytest.mark.parametrize(
    ("line", "parts"),
    [
        ("inspect absent.npy", ["absent.npy", "No such file"]),
        ("inspect absent.safetensors:w", ["absent.safetensors: ", "No such file"]),
        ("inspect .", ["folder"]),
        ("inspect w.npy:v", ["w.npy", "no tensor 'v'"]),
        ("inspect w.npy --fast", ["--fast"]),
        ("pack w.npy", ["--output", "required"]),
        ("pack w.npy -o p.npy", ["p.npy", ".safetensors"]),
        ("pack w.npy -o absent/p.safetensors", ["absent/p.safetensors", "folder"]),
        ("unpack w.npy -o u.txt", ["u.txt", ".npy"]),
        ("unpack w.npy -o ./w.npy", ["would replace the input"]),
        ("prune w.npy -o p.npy", ["--sparsity", "required"]),
        ("prune w.npy -o p.npy --sparsity 70", ["--sparsity", "'70'", "70%"]),
        ("prune w.npy -o p.npy --sparsity nan", ["'nan'"]),
        ("prune w.npy -o p.npy --sparsity=-0.1", ["'-0.1'"]),
        ("prune w.npy -o p.npy --sparsity 0.5 --sparsity 0.6", ["--sparsity"]),
        ("prune w.npy -o p.npy --sparsity 0.5 --per column", ["'column'", "row"]),
        ("prune w.npy -o p.npy --pattern 2:8", ["--pattern", "'2:8'", "2:4 or 1:2"]),
        ("prune w.npy -o p.npy --pattern 2:4 --method best", ["'best'", "strip or tile"]),
        ("prune w.npy -o p.npy --pattern 2:4 --sparsity 0.5", ["--pattern", "--sparsity"]),
        ("prune w.npy -o p.npy --pattern 2:4 --per row", ["--per"]),
        ("prune w.npy -o p.npy --sparsity 0.5 --method tile", ["--method"]),
        ("matmul w.npy x.npy -o y.npy --gain 2", ["'--gain'"]),
        ("bench --device cpu --csv absent/rows.csv", ["absent/rows.csv", "folder"]),
        ("matmul w.npy absent.npy -o y.npy", ["absent.npy"]),
        ("matmul w.npy x.npy -o x.npy", ["would replace the input"]),
        ("matmul w.npy x.npy -o y.npy --dtype f17", ["--dtype", "'f17'", "bf16"]),
        ("matmul w.npy x.npy -o y.npy --dtype s16", ["--dtype", "s16", "tf32"]),
        ("matmul w.npy x.npy -o y.npy --dtype bf16", ["y.npy", ".safetensors", "--out-dtype"]),
        ("matmul w.npy x.npy -o y.npy --out-dtype bf16", ["--out-dtype", "f16", "f32"]),
        ("matmul w.npy x.npy -o y.npy --device tpu", ["'tpu'", "cuda"]),
        ("matmul w.npy x.npy -o y.npy --layout round", ["'round'"]),
        ("matmul w.npy x.npy -o y.npy --threads 0", ["--threads", "'0'"]),
        ("matmul w.npy x.npy -o y.npy --block 128x16", ["--block", "MxNxK"]),
        ("matmul w.npy x.npy -o y.npy --transpose z", ["'z'"]),
        ("matmul w.npy x.npy -o y.npy --transpose w", ["k differs", "w.npy", "x.npy", "k = 64", "k = 96"]),
        ("matmul w.npy x.npy -o y.npy --bias x.npy", ["x.npy", "3x96", "64"]),
        ("verify w.npy x.npy x.npy", ["3x96", "3x64"]),
    ],
)
def test_bad_usage(sievemm, line, parts):
    sievemm.refuses(line, *parts)


@pytest.mark.parametrize("line", ["matmul w.npy x.npy -o y.npy", "verify w.npy x.npy x.npy"])
def test_cuda_never_falls_back(sievemm, line):
    sievemm.refuses(f"{line} --device cuda", "cuda:0", status=3, env=NO_GPU)


def test_json_holds_one_object_after_an_error_too(sievemm):
    assert "absent.npy" in sievemm.json("inspect absent.npy", 2)["error"]
    assert "--fast" in sievemm.json("inspect w.npy --fast", 2)["error"]


def test_a_failed_write_leaves_the_earlier_file(sievemm):
    save("out.safetensors", normal((2, 2)))

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    sievemm.refuses("unpack w.npy -o out.safetensors", "out.safetensors", status=3, preexec_fn=limit_file_size)


def test_a_private_file_stays_private_when_replaced(sievemm):
    os.chmod("x.npy", 0o600)
    sievemm("unpack w.npy -o x.npy")
    assert os.stat("x.npy").st_mode & 0o777 == 0o600


def test_a_name_from_a_file_stays_text(sievemm):
    name = 'a\x1b[2J{0}"é'
    save("odd.safetensors", {name: normal((2, 2))})
    assert "\x1b" not in sievemm("inspect odd.safetensors").stdout
    assert sievemm.json("inspect odd.safetensors")["tensors"][0]["name"] == name
