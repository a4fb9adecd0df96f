"""What a release stored still opens. The files of each version stay as they are, whatever later versions write."""

import pickle
from pathlib import Path

import sievemm
import torch
from sievemm.torch import Linear, from_pretrained

VERSION_1, VERSION_2 = (Path(__file__).with_name(f"version_{number}") for number in (1, 2))


def stored_values(*shape):
    """Every tensor in those files holds these. Two thirds of them are zeros."""
    numbers = torch.arange(torch.Size(shape).numel()).view(shape)
    return torch.where(numbers % 3 == 0, numbers % 7 + 1, 0).half()


def test_a_packed_checkpoint():
    model = from_pretrained(VERSION_1 / "checkpoint", force=True)
    assert isinstance(model.model.layers[0].mlp.up_proj, Linear)
    sievemm.torch.densify(model)
    tensors = model.state_dict()
    assert len(tensors) == 12
    for name, tensor in tensors.items():
        assert torch.equal(tensor, stored_values(*tensor.shape)), name


def test_layers_from_torch_save():
    """`gate` and `up` run as one product, and `down` is int8 with a scale of a half."""
    layers = torch.load(VERSION_1 / "layers.pt", weights_only=False)
    x = torch.ones(2, 32).half()
    for name, rows, scale in [("gate", 16, 1), ("up", 8, 1), ("down", 4, 0.5)]:
        expected = x @ stored_values(rows, 32).T * scale + stored_values(rows)
        assert torch.equal(layers[name](x), expected), name
    layers.load_state_dict(layers.state_dict())
    assert torch.equal(layers["up"].weight, stored_values(8, 32))


def test_a_pickled_weight():
    w = pickle.loads((VERSION_1 / "weight.pickle").read_bytes())
    assert w.layout == "bitmap"
    assert (sievemm.unpack(w) == stored_values(8, 32).numpy()).all()


def test_quantised_layers_of_version_2():
    """They are int4 in groups of 32, and each starts with a -8, so the scales are 1."""
    model, layer = from_pretrained(VERSION_2 / "checkpoint"), torch.load(VERSION_2 / "layer.pt", weights_only=False)
    for one in (layer, model.model.layers[0].mlp.up_proj):
        expected = stored_values(*one.weight.shape)
        expected[:, ::32] = -8
        assert one.weight_format == "int4" and torch.equal(one.weight, expected)
