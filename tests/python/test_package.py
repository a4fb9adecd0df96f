import ast
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
import sievemm

ROOT = Path(__file__).resolve().parents[2]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_it_imports_nothing_but_numpy():
    loaded = run(sys.executable, "-c", "import sievemm, sys; print(*sys.modules)").split()
    assert not {"torch", "scipy", "ml_dtypes", "transformers"} & set(loaded)


def test_every_public_name_has_a_docstring():
    assert [name for name in sievemm.__all__ if not inspect.getdoc(getattr(sievemm, name))] == []


def test_the_stub_has_the_modules_names():
    def declared(body):
        names = {getattr(node, "name", None) or getattr(getattr(node, "target", None), "id", "_") for node in body}
        return {name for name in names if not name.startswith("_")}

    stub = ast.parse(Path(sievemm.__file__).with_name("_core.pyi").read_text())
    scopes = [(stub, sievemm._core)]
    scopes += [(node, getattr(sievemm._core, node.name)) for node in stub.body if isinstance(node, ast.ClassDef)]
    for node, scope in scopes:
        assert declared(node.body) == {name for name in vars(scope) if not name.startswith("_")}


def test_the_numpy_example():
    assert "verdict: ok" in run(sys.executable, ROOT / "examples/multiply.py")


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_runs_the_main_job_outside_the_checkout(tmp_path, source):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "SIEVEMM_"))}
    outside, programs = {"cwd": tmp_path, "env": environment}, tmp_path / "venv/bin"
    run(sys.executable, "-m", "venv", tmp_path / "venv", **outside)
    if source == "wheel":
        run(programs / "pip", "wheel", "--no-deps", ROOT, **outside)
        run(programs / "pip", "install", f"{next(tmp_path.glob('sievemm-*.whl'))}[cuda]", **outside)
        assert f"{tmp_path}/venv" in run(programs / "sievemm", "info", **outside)  # the extra's NVRTC
    else:
        run(programs / "pip", "install", f"git+{ROOT.as_uri()}", **outside)
    assert "verdict: ok" in run(programs / "python", ROOT / "examples/multiply.py", **outside)
    assert sievemm.__version__ in run(programs / "sievemm", "--version", **outside)
    assert list(tmp_path.glob("venv/lib/*/site-packages/sievemm/py.typed"))


def test_the_type_of_layouts_names_each_that_the_library_has():
    with pytest.raises(sievemm.InputError) as refusal:
        sievemm.pack(np.zeros((4, 4), np.float32), layout="none")
    listed = re.search(r"one of (.*)\.", str(refusal.value))[1].split(", ")
    assert {"auto", *listed} == set(get_args(sievemm.weight.Layout))
