"""A name from a file, or of one, forges no line and does not command the terminal."""

import csv
import json
import os
import shlex
from pathlib import Path

import numpy as np
import pytest
from support import normal, save

BENCH = "bench --device cpu --threads 1 --turns 1 --peers none --n 1"
ESCAPES = {
    "\n": r"\n",
    "\r": r"\r",
    "\x1b": r"\x1b",
    "\x7f": r"\x7f",
    "\x85": r"\x85",
    "\x9b": r"\x9b",
    "\u061c": r"\u061c",
    "\u200b": r"\u200b",
    "\u2028": r"\u2028",
    "\u202e": r"\u202e",
    "\u2066": r"\u2066",
    "\U000e0041": r"\U000e0041",
    'é層"\\': 'é層"\\',
}
NAME = "a is 2:4." + "".join(ESCAPES) + "b"
SHOWN = "a is 2:4." + "".join(ESCAPES.values()) + "b"


def assert_escaped(text, shown=SHOWN):
    assert shown in text
    assert text.replace("\n", "").isprintable()
    assert "2:4.\n\\r" not in text


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("inspect w.safetensors", 0),
        ("check w.safetensors", 1),
        ("pack w.safetensors -o out.safetensors", 0),
        ("pack w.safetensors --pattern 2:4 -o out.safetensors", 2),
        ("inspect w.safetensors:absent", 2),
        ("matmul w.safetensors w.safetensors -o y.npy", 2),
        (f"{BENCH} --weights w.safetensors", 0),
        (f"{BENCH} --weights w.safetensors --layout 2:4", 2),
    ],
)
def test_a_tensors_name(sievemm, line, status):
    save("w.safetensors", {NAME: normal((4, 8)), "z": normal((4, 8))})
    result = sievemm(line, status)
    assert_escaped(result.stdout + result.stderr)
    assert sievemm(f"{line} --json", status).stdout.isascii()


def test_a_note_is_one_line(sievemm):
    save("w.safetensors", {NAME: normal((2, 2, 2, 2)), "z": np.eye(4, dtype=np.float16)})
    (note,) = sievemm("check w.safetensors").stderr.splitlines()
    assert_escaped(note)


def test_reports_escape_a_name_and_json_keeps_it(sievemm):
    save("w.safetensors", {NAME: normal((4, 8)), "z": normal((4, 8))})
    report = sievemm.json(f"{BENCH} --weights w.safetensors --csv rows.csv --html page.html")
    assert report["results"][0]["weights"] == f"w.safetensors:{NAME}"
    rows = csv.DictReader(Path("rows.csv").read_text().splitlines())
    assert [row["weights"] for row in rows] == [f"w.safetensors:{SHOWN}", "w.safetensors:z"]
    assert_escaped(Path("page.html").read_text(), SHOWN.replace('"', "&quot;"))


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        (NAME.encode(), SHOWN),
        (b"caf\xe9", r"caf\xe9"),
        (b"\xe2\n\x9b[2J\xf0\x9f", r"\xe2\n\x9b[2J\xf0\x9f"),
        (b"\xc0\x8a\xed\xa0\x80\xff", r"\xc0\x8a\xed\xa0\x80\xff"),
    ],
)
def test_a_files_name(sievemm, name, shown):
    np.save("w.npy", np.eye(4, dtype=np.float32))
    path = shlex.quote(os.fsdecode(name) + ".npy")
    for line in [
        f"matmul w.npy w.npy -o {path}",
        f"unpack w.npy -o {path}",
        f"check {path}",
        f"verify w.npy w.npy {path} --against w.npy --html page.html",
    ]:
        assert_escaped(sievemm(line).stdout, shown)
    assert_escaped(Path("page.html").read_text(), shown.replace('"', "&quot;"))
    sievemm.refuses(f"unpack {path} -o {path}", shown)


def test_a_latin_1_file_gives_its_tensor_a_name_that_can_be_stored(sievemm):
    np.save("caf\udce9.npy", np.eye(2))
    sievemm("pack caf\udce9.npy -o w.safetensors")
    assert json.loads(sievemm("inspect w.safetensors --json").stdout)["tensors"][0]["name"] == r"caf\xe9"
