import json
import os
import re
import shutil
from pathlib import Path

import pytest
from support import ROOT

LAYOUTS = ROOT / "src/cuda/layouts"
WAYS = ["128x8x128, 3 stages, stream-K", *(f"64x8x256, 2 stages, split-K {parts} in a cluster" for parts in (2, 4, 8))]
# Made up, and far slower than any estimate.
TIMING = {"layout": "dense", "dtype": "f16", "m": 1024, "k": 4096, "n": 8, "density": 1, "strays": 0}
TIMING |= {"gpu": "H100", "sms": 132, "bytes_per_us": 3.35e6, "us": {f"dense {way}": 30 for way in WAYS}}


def save(lines, end="\n"):
    Path("t.jsonl").write_text("".join(json.dumps(line) + end for line in lines), newline="")


def rates_in(folder):
    pairs = re.findall(r'\{"(\w+)", ([^}]+)\}', Path(folder, "rates.hpp").read_text())
    return {name: float(value) for name, value in pairs}


def test_a_fit_rewrites_the_rates_of_its_layout_alone(sievemm):
    shutil.copytree(LAYOUTS, "layouts")
    save([TIMING])
    (fit,) = sievemm.json("fit --from t.jsonl --layout dense --write layouts")["layouts"]
    assert fit["after"]["way_error"] < fit["before"]["way_error"] / 4
    assert rates_in("layouts/dense") == fit["rates"] != rates_in(LAYOUTS / "dense")
    assert rates_in("layouts/gather") == rates_in(LAYOUTS / "gather")


def test_the_source_of_every_layout_has_its_rates(sievemm):
    shutil.copytree(LAYOUTS, "layouts")
    save([])
    sievemm.refuses("fit --from t.jsonl --write layouts", "No timing is of a kernel")


def test_line_ends_and_blank_lines_do_not_matter(sievemm):
    reports = []
    for end in ("\n", "\r\n\r\n"):
        save([TIMING, TIMING], end)
        reports.append(sievemm.json("fit --from t.jsonl --layout dense --check"))
    assert reports[0] == reports[1]


@pytest.mark.parametrize(
    ("change", "part"),
    [
        ({"m": 0}, "'m' is 0"),
        ({"n": 1e12}, "must be from 1 to 65536"),
        ({"layout": "auto"}, "auto has no rates"),
        ({"dtype": "f64"}, "not f64"),
        ({"sms": None}, "must be number"),
        ({"us": {"way": -1}}, "'way' is -1"),
    ],
)
def test_a_bad_timing_is_refused_by_its_line(sievemm, change, part):
    save([TIMING, TIMING | change])
    sievemm.refuses("fit --from t.jsonl", "t.jsonl", "Line 2", part)


@pytest.mark.parametrize(
    ("flags", "part"),
    [
        ("--layout bitmap", "No timing is of a kernel that the layout bitmap has now"),
        ("--save other.jsonl", "nothing to keep"),
        ("--check --write .", "nothing to write"),
        ("--write absent", "absent/dense/rates.hpp"),
    ],
)
def test_bad_arguments(sievemm, flags, part):
    save([TIMING])
    sievemm.refuses(f"fit --from t.jsonl {flags}", part)


def test_timing_needs_a_gpu(sievemm):
    sievemm.refuses("fit --save t.jsonl", "Cannot use cuda:0", status=3, env={**os.environ, "CUDA_VISIBLE_DEVICES": ""})
