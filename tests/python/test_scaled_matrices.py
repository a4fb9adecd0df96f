"""An 8-bit weight of a checkpoint comes with its scale."""

import pickle

import numpy as np
import pytest
import sievemm
from safetensors.numpy import load_file, save_file

CODES = np.array([[127, 100, 90, 80], [127, 40, 30, 20]], np.int8)
SCALE = np.array([[0.001], [1]], np.float32)
RIGHT = np.array([0.397, 217], np.float32)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    save_file({"fc.weight": CODES, "fc.weight_scale": SCALE}, tmp_path / "model.safetensors")
    return tmp_path


@pytest.mark.parametrize("path", ["", "model.safetensors"])
@pytest.mark.parametrize("again", [{}, {"w_scale": SCALE[:, 0]}])
def test_a_product_applies_the_scale_once(folder, device, path, again):
    for matrix in (sievemm.load(folder / path)["fc.weight"], sievemm.load_matrix(f"{folder / path}:fc.weight")):
        assert (matrix.to_dense() == CODES).all() and (matrix.scale == SCALE[:, 0]).all()
        packed = sievemm.pack(matrix, device=device)
        for w in (matrix, matrix.T.T.to_form("csr"), packed, pickle.loads(pickle.dumps(packed))):
            np.testing.assert_allclose(sievemm.matmul(w, np.ones(4, np.int8), **again), RIGHT, rtol=1e-6)
            assert sievemm.verify(w, np.ones(4, np.float32), RIGHT, **again).ok
        np.testing.assert_allclose(sievemm.Plan(packed).run(np.ones(4, np.int8), **again), RIGHT, rtol=1e-6)


def test_another_scale_or_direction_is_refused(folder):
    w = sievemm.load(folder)["fc.weight"]
    with pytest.raises(sievemm.InputError, match="comes with its scale"):
        sievemm.matmul(w, np.ones(4, np.float32), w_scale=2)
    with pytest.raises(sievemm.InputError, match="each column"):
        sievemm.matmul(w.T, np.ones(2, np.float32))


def test_one_scale_that_is_given_as_alpha_counts_once(folder):
    save_file({"fc.weight": CODES, "fc.weight_scale": np.float32([0.5])}, folder / "model.safetensors")
    tensors, x = sievemm.load(folder), np.ones(4, np.float32)
    assert sievemm.matmul(tensors["fc.weight"], x, alpha=tensors["fc.weight_scale"]).tolist() == [198.5, 108.5]
    assert sievemm.matmul(tensors["fc.weight"], x, alpha=2).tolist() == [397, 217]


def test_what_would_lose_the_scale_is_refused(folder):
    w = sievemm.load(folder)["fc.weight"]
    with pytest.raises(sievemm.InputError, match="a batch would lose"):
        sievemm.pack([w, w])
    with pytest.raises(sievemm.InputError, match="only 8-bit values keep"):
        sievemm.save(folder / "wide.safetensors", w.astype("f16"))


def test_it_is_pruned_by_its_real_values_and_saved_with_its_scale(folder, tmp_path_factory):
    file = tmp_path_factory.mktemp("alone") / "w.safetensors"
    sievemm.save(file, {"w": sievemm.prune(sievemm.load(folder)["fc.weight"], 0.5)}, packed=False)
    saved = load_file(file)
    assert (saved["w"].tolist(), saved["w_scale"].tolist()) == ([[0] * 4, [127, 40, 30, 20]], SCALE[:, 0].tolist())
    assert sievemm.load(file)["w"].scale is None  # a file without a config has only stored values
