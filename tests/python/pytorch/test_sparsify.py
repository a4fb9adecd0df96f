import copy
import gc
import weakref

import pytest
import sievemm
import torch
from layer_samples import Gated, assert_same_logits, integers, logits, prune_model, pruned_linear, tiny_model
from sievemm.torch import Linear, densify, sparsify
from sievemm.torch.packed import Packed
from torch import nn
from torch.nn.utils import prune


@pytest.fixture
def products(monkeypatch):
    """The rows of each product that runs."""
    seen, multiply = [], Packed.multiply
    monkeypatch.setattr(Packed, "multiply", lambda self, *args: seen.append(self.rows) or multiply(self, *args))
    return seen


@pytest.mark.parametrize(("kind", "packed"), [("llama", 14), ("qwen2", 14), ("gpt2", 8)])
@pytest.mark.parametrize("how", [{"sparsity": 0.5}, {"pattern": "2:4"}], ids=str)
def test_a_model_keeps_its_logits_and_drops_its_dense_weights(device, kind, packed, how):
    model = prune_model(tiny_model(kind, device, torch.float16 if device != "cpu" else torch.float32), **how)
    expected = logits(model)
    storages = {name: weakref.ref(one.untyped_storage()) for name, one in model.named_parameters()}
    gc.disable()
    report = sparsify(model, force=True)
    assert [layer.name for layer in report.packed if storages[layer.name + ".weight"]() is not None] == []
    gc.enable()
    assert (len(report.packed), [layer.name for layer in report.dense]) == (packed, ["lm_head"])
    assert {layer.sparsity for layer in report.packed} == {0.5}
    assert_same_logits(model, expected)


def test_the_report_says_why_layers_stay_dense():
    class Doubled(nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    model = nn.ModuleDict({name: pruned_linear() for name in ("packed", "excluded", "head")})
    model.update({"full": nn.Linear(8, 8), "wide": pruned_linear(dtype=torch.float64), "own": Doubled(8, 8)})
    model.update(
        {"embedding": nn.Embedding(48, 128), "tiny": pruned_linear(2, 2), "meta": nn.Linear(8, 8, device="meta")}
    )
    model["gained"] = pruned_linear()
    model["gained"].gain = nn.Parameter(torch.ones(1))
    model["embedding"].weight = model["head"].weight
    report = sparsify(model, exclude="ex*")
    assert {layer.name: layer.reason for layer in report.layers} == {
        "packed": "",
        "excluded": "left out by `include` or `exclude`",
        "head": "tied to embedding, which needs it dense",
        "full": "not pruned",
        "wide": "torch.float64 has no product",
        "own": "Doubled has a forward of its own",
        "tiny": "no smaller when packed",
        "meta": "on meta",
        "gained": "it also holds gain",
    }
    assert [name for name, layer in model.items() if isinstance(layer, Linear)] == ["packed"]
    assert str(report).startswith("Packed 1 of 9 linear layers (1 bitmap)")
    assert "full stays dense: not pruned." in str(report)
    with pytest.raises(sievemm.InputError, match="No linear layer matches 'mlp'"):
        sparsify(model, include=["mlp"])


def test_a_gpu_packs_what_gains(gpu):
    model = nn.Sequential(nn.Linear(4096, 8192, device=gpu, dtype=torch.float16))
    model[0].weight.data *= torch.rand_like(model[0].weight) < 0.8
    [for_prompts] = sparsify(model, tokens=[2048]).dense
    assert for_prompts.reason.startswith("no faster when packed")
    [for_decoding] = sparsify(model).packed
    assert (for_decoding.layout, for_decoding.speedup > 1) == ("bitmap", True)


def test_shared_weights_and_layers_stay_shared():
    first, second = pruned_linear(), pruned_linear(seed=1)
    second.weight = first.weight
    model, x = nn.ModuleList([first, second, first]), integers(3, 128)
    report = sparsify(model)
    assert (len(report.packed), report.layers[1].nbytes, model[2]) == (2, 0, model[0])
    assert model.float()[0]._packed is model[1]._packed
    assert torch.equal(model[1](x.float()), second.float()(x.float()))
    densify(model)
    assert (type(model[0]), model[2]) == (nn.Linear, model[0])
    assert model[0].weight is model[1].weight


def test_masks_of_torch_prune_count_and_hooks_stay():
    model, calls = nn.Sequential(nn.Linear(128, 48)), []
    prune.l1_unstructured(model[0], "weight", 0.5)
    handle = model[0].register_forward_hook(lambda *_: calls.append(1))
    model[0].weight_orig.data *= 2  # after the last refresh of `weight`
    twin, x = model[0], torch.ones(128)
    sparsify(model)
    y = model(x)
    handle.remove()
    torch.testing.assert_close(model(x), twin(x))
    assert (type(model[0]), calls, torch.equal(y, model(x))) == (Linear, [1], True)


def test_pytorchs_own_transformer_layer():
    model, x = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True).eval(), torch.randn(2, 5, 64)
    for layer in (model.linear1, model.linear2, model.self_attn.out_proj):
        layer.weight.data = sievemm.prune(layer.weight, sparsity=0.5)
    with torch.no_grad():
        expected = model(x)
        assert [layer.name for layer in sparsify(model).packed] == ["linear1", "linear2"]
        torch.testing.assert_close(model(x), expected)


def test_layers_that_share_an_input_run_as_one_product(products):
    model = prune_model(tiny_model(num_hidden_layers=1))
    expected = logits(model)
    assert sparsify(model).layers[0].runs_with == tuple(f"model.layers.0.self_attn.{one}_proj" for one in "kv")
    model.load_state_dict(model.state_dict())
    for twin in (model, copy.deepcopy(model).to(torch.float16)):
        products.clear()
        assert_same_logits(twin, expected)
        assert products == [64 + 32 + 32, 64, 2 * 160, 64]


@pytest.mark.parametrize(
    "body",
    [
        lambda self, x: (self.up(x), self.gate(x)),
        lambda self, x: (self.gate(x), self.up(-x)),
        lambda self, x: (self.gate(x), self.up(x.neg_())),
        lambda self, x: (self.gate(x).relu_(), self.gate(x), self.up(x).relu_(), self.up(x)),
    ],
    ids=["other order", "other input", "changed input", "changed output"],
)
@pytest.mark.parametrize("mode", [torch.no_grad, torch.enable_grad, torch.inference_mode])
def test_a_shared_product_is_never_stale(body, mode):
    model = Gated()
    assert sparsify(model, fuse=[("gate", "up")]).layers[0].runs_with == ("up",)
    with mode():
        torch.testing.assert_close(model(integers(3, 128), body), Gated()(integers(3, 128), body), atol=0, rtol=0)


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_a_layer_that_was_wrapped_or_patched_may_change_a_shared_input(is_wrapped):
    dense, model = (prune_model(tiny_model(num_hidden_layers=1)) for _ in range(2))
    sparsify(model)
    for mlp in (one.model.layers[0].mlp for one in (dense, model)):
        if is_wrapped:
            mlp.up_proj = nn.Sequential(nn.ReLU(inplace=True), mlp.up_proj)
        else:
            mlp.up_proj.forward = lambda x, forward=mlp.up_proj.forward: forward(x.relu_())
    with torch.inference_mode():
        assert_same_logits(model, logits(dense))


def doubled(layer, arguments, *output):
    arguments[0].data.mul_(2)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize(
    "hook",
    [
        lambda layers: layers.mlp.up_proj.register_forward_pre_hook(doubled),
        lambda layers: layers.self_attn.q_proj.register_forward_hook(doubled),
    ],
)
def test_a_hook_may_change_a_shared_input(mode, hook, products):
    dense, model = (prune_model(tiny_model(num_hidden_layers=1)) for _ in range(2))
    sparsify(model)
    hooks = [hook(one.model.layers[0]) for one in (dense, model)]
    with mode():
        assert_same_logits(model, logits(dense))
        hooks[1].remove()
        products.clear()
        logits(model)
    assert len(products) == 4


@torch.inference_mode()
def test_a_layer_that_is_called_alone_shares_nothing():
    model, x = Gated(), integers(3, 128)
    sparsify(model, fuse=[("gate", "up")])
    model(x, lambda self, x: self.gate(x))
    assert model.gate(x).is_contiguous()
    assert torch.equal(model.up(x.neg_()), Gated().up(x))
