"""The check that holds the order of the folders."""

import subprocess
import sys
from pathlib import Path

import pytest

CHECK = Path(__file__).resolve().parents[2] / "scripts/check_layers.py"


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({}, ""),
        ({"src/cuda/runtime/a.hpp": '#include "cuda/b.hpp"'}, "src/cuda comes after src/cuda/runtime"),
        ({"src/cuda/b.hpp": '#include "bench/c.hpp"'}, "tools/bench comes after src/cuda"),
        ({"src/new/d.cpp": ""}, "lies in no layer"),
        ({"python/p/a.py": "def late():\n    from .sub import b"}, "circle"),
    ],
)
def test_it_names_what_goes_against_the_order(tmp_path, change, fault):
    tree = {"src/cuda/runtime/a.hpp": "", "src/cuda/b.hpp": '#include "cuda/runtime/a.hpp"'}
    tree |= {
        "tools/bench/c.hpp": '#include "cuda/b.hpp"',
        "python/p/a.py": "",
        "python/p/sub/b.py": "from ..a import x",
    }
    for name, text in (tree | change).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    done = subprocess.run([sys.executable, CHECK, tmp_path], capture_output=True, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == ((1, 1) if fault else (0, 0))
    assert fault in done.stderr
