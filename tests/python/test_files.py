import gzip
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse
import sievemm
from samples import integers, product, pruned


def command(*arguments):
    return subprocess.run([sys.executable, "-m", "sievemm", *map(str, arguments)], capture_output=True, text=True)


def test_a_packed_file_goes_to_the_command_and_back(tmp_path):
    w, bias = pruned(64, 128, dtype=ml_dtypes.bfloat16), integers(64, dtype=ml_dtypes.bfloat16)
    path = tmp_path / "w.safetensors"
    size = sievemm.save(path, {"fc.weight": w, "fc.bias": bias}, metadata={"note": "é"})
    assert size == path.stat().st_size < w.nbytes * 0.6
    listed = json.loads(command("inspect", path, "--json").stdout)["tensors"]
    assert [(one["name"], one["shape"]) for one in listed] == [("fc.bias", [64]), ("fc.weight", [64, 128])]

    tensors = sievemm.load(path)
    assert (list(tensors), tensors.metadata, "other" in tensors) == (["fc.bias", "fc.weight"], {"note": "é"}, False)
    assert (tensors["fc.weight"].form, tensors["fc.bias"].flags.writeable) == ("bitmask", False)
    assert (tensors["fc.bias"] == bias).all()
    x = integers(2, 128, dtype=ml_dtypes.bfloat16)
    assert (sievemm.matmul(sievemm.load_matrix(f"{path}:fc.weight"), x) == product(w, x)).all()
    with pytest.raises(KeyError):
        tensors["other"]


@pytest.mark.parametrize("name", ["w.npy", "w.mtx", "w.safetensors"])
@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.dok_array, sievemm.pack, lambda w: w.T.copy().T])
def test_one_matrix_of_any_kind(tmp_path, name, kind):
    sievemm.save(tmp_path / name, kind(pruned(5, 9)))
    assert (np.asarray(sievemm.load_matrix(tmp_path / name)) == pruned(5, 9)).all()


@pytest.mark.parametrize("packed", [True, False])
@pytest.mark.parametrize(
    "names",
    [
        ["img_orig", "img_mask"],
        ["img", "img_orig", "img_mask"],
        ["a.shape", "a.bitmask"],
        ["a.weight.shape", "a.weight.compressed"],
        ["a.bitmask", "a.compressed"],
        ["a.columns", "a.compressed"],
        ["__metadata__"],
        ["caf\udce9"],
    ],
)
def test_names_that_would_not_load_are_refused(tmp_path, names, packed):
    with pytest.raises(sievemm.InputError, match="would not load|twice|UTF-8"):
        sievemm.save(tmp_path / "w.safetensors", dict.fromkeys(names, np.array([1, 2])), packed=packed)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("packed", [True, False])
def test_names_that_only_look_like_parts_load_unchanged(tmp_path, packed):
    names = ["img_orig", "attention_mask", "a.shape", "a.row_offsets", "b.compressed", "", "a\nb", "c:d"]
    saved = {name: np.eye(64)[i : i + 2] for i, name in enumerate(names)}
    sievemm.save(tmp_path / "w.safetensors", saved, packed=packed)
    loaded = sievemm.load(tmp_path / "w.safetensors")
    assert {name: np.asarray(loaded[name]).tolist() for name in loaded} == {
        name: saved[name].tolist() for name in names
    }


def test_what_a_format_would_lose_is_refused(tmp_path):
    with pytest.raises(sievemm.InputError, match="holds no metadata"):
        sievemm.save(tmp_path / "w.npy", np.eye(2), metadata={"note": "lost"})
    with pytest.raises(sievemm.InputError, match=r"2\^24 rows"):
        sievemm.save(tmp_path / "w.npy", np.zeros((2**24 + 1, 0)))
    with pytest.raises(sievemm.InputError, match=r"2\^24 rows"):
        sievemm.save(tmp_path / "w.mtx", scipy.sparse.coo_array((2**24 + 1, 1)))
    assert not list(tmp_path.iterdir())


def test_a_read_only_file_is_not_replaced(tmp_path):
    path = tmp_path / "w.npy"
    sievemm.save(path, np.ones(2))
    path.chmod(0o444)
    with pytest.raises(sievemm.InputError, match="read-only"):
        sievemm.save(path, np.zeros(2))
    assert np.load(path).tolist() == [1, 1]


@pytest.mark.parametrize("extension", [".npy", ".mtx", ".safetensors"])
@pytest.mark.parametrize("spell", [str, os.fsencode, Path])
def test_a_latin_1_file_name(tmp_path, extension, spell):
    path = spell(tmp_path / f"caf\udce9{extension}")
    sievemm.save(path, pruned(5, 9))
    assert os.listdir(os.fsencode(tmp_path)) == [b"caf\xe9" + extension.encode()]
    for matrix in [sievemm.load_matrix(path), *sievemm.load(path).values()]:
        assert (np.asarray(matrix) == pruned(5, 9)).all()


def test_compressed_files(tmp_path):
    w = pruned(5, 9, dtype=np.float32)
    np.savez_compressed(tmp_path / "numpy.npz", w=w, bias=w[0])
    scipy.sparse.save_npz(tmp_path / "scipy.npz", scipy.sparse.csc_array(w))
    sievemm.save(tmp_path / "w.mtx", w)
    (tmp_path / "w.mtx.gz").write_bytes(gzip.compress((tmp_path / "w.mtx").read_bytes()))
    for name in ["numpy.npz:w", "scipy.npz", "w.mtx.gz"]:
        assert (np.asarray(sievemm.load_matrix(tmp_path / name)) == w).all()
    assert (sievemm.load(tmp_path / "numpy.npz")["bias"] == w[0]).all()


def test_an_error_escapes_a_name(tmp_path):
    sievemm.save(tmp_path / "w.safetensors", {"a\n\u202e": np.eye(2), "b": np.eye(2)})
    for spec in ["w.safetensors", "w.safetensors:absent"]:
        with pytest.raises(sievemm.InputError, match=r"a\\n\\u202e, b"):
            sievemm.load_matrix(tmp_path / spec)


def test_damage_and_absence_name_the_file(tmp_path):
    path = tmp_path / "w.safetensors"
    with pytest.raises(sievemm.InputError, match="w.safetensors"):
        sievemm.load(path)
    sievemm.save(path, pruned(64, 128))
    path.write_bytes(path.read_bytes()[:-1] + b"\x55")
    with pytest.raises(sievemm.InputError, match="w.safetensors.*checksum"):
        sievemm.load_matrix(path)
    with pytest.raises(sievemm.InputError, match=r"\\xff"):
        sievemm.load(tmp_path / "\udcff.npy")


@pytest.mark.parametrize(("handler", "status"), [("SIG_IGN", 1), ("SIG_DFL", -signal.SIGXFSZ)], ids=["full", "killed"])
def test_a_save_that_fails_halfway_leaves_the_earlier_file(tmp_path, handler, status):
    path = tmp_path / "w.safetensors"
    sievemm.save(path, pruned(5, 9))
    program = f"""
import resource, signal, sys, numpy, sievemm
signal.signal(signal.SIGXFSZ, signal.{handler})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
sievemm.save(sys.argv[1], numpy.ones((64, 64)))
"""
    result = subprocess.run([sys.executable, "-c", program, path], capture_output=True, text=True)
    assert result.returncode == status
    assert status < 0 or f"PlatformError: {path}: Cannot write it" in result.stderr
    assert (np.asarray(sievemm.load_matrix(path)) == pruned(5, 9)).all()


def test_the_command_keeps_its_exit_status(tmp_path):
    sievemm.save(tmp_path / "w.npy", np.ones((2, 4), np.float32))
    assert command("check", tmp_path / "w.npy").returncode == 1
    assert sievemm.__version__ in command("--version").stdout
