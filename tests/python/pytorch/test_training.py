"""What can learn in a packed model, and what says that it can't."""

import copy
import pickle

import peft
import pytest
import sievemm
import torch
from layer_samples import assert_same_logits, integers, logits, prune_model, pruned_linear, tiny_model
from sievemm.torch import Linear, densify, from_pretrained, merge_lora, sparsify
from torch import nn


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
def test_a_lora_trains_as_over_the_dense_model(device, kind, tmp_path):
    def train(model):
        torch.manual_seed(1)
        model = peft.get_peft_model(model, peft.LoraConfig(r=4, target_modules="all-linear")).eval()
        optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.5 if kind == "gpt2" else 0.1), []
        tokens = torch.arange(16, device=device).view(2, 8)
        for _ in range(4):
            optimizer.zero_grad()
            losses.append(model(tokens, labels=tokens).loss)
            losses[-1].backward()
            optimizer.step()
        return model, torch.stack(losses)

    base = prune_model(tiny_model(kind)).to(device)  # the same random start on each device
    sparsify(base, force=True)
    model, losses = train(base)
    assert losses[-1] < losses[0] - 0.01
    torch.testing.assert_close(losses, train(prune_model(tiny_model(kind)).to(device))[1], atol=1e-4, rtol=0)
    model.save_pretrained(tmp_path)
    assert (tmp_path / "adapter_model.safetensors").stat().st_size > 0

    expected = logits(model)
    with pytest.raises(sievemm.InputError, match="densify"):
        model.merge_adapter()
    densify(model)
    assert_same_logits(model.merge_and_unload(), expected)


def with_lora(model, **options):
    torch.manual_seed(1)
    options = {"r": 2, "lora_alpha": 1, "target_modules": "all-linear", "init_lora_weights": False} | options
    return peft.get_peft_model(model, peft.LoraConfig(**options))


@pytest.mark.parametrize(("kind", "products"), [("llama", 8), ("gpt2", 8)])
@pytest.mark.parametrize("options", [{}, {"use_dora": True}], ids=["LoRA", "DoRA"])
@pytest.mark.parametrize("packed_first", [True, False])
@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
def test_merge_lora_keeps_the_masks_and_the_packing(device, kind, products, options, packed_first, tmp_path):
    pruned = prune_model(tiny_model(kind)).to(device)
    model = copy.deepcopy(pruned)
    if packed_first:
        sparsify(model, force=True, exclude="*.1.mlp.c_fc" if kind == "gpt2" else "*.1.mlp.down_proj")
    model = with_lora(model, **options)
    if not packed_first:
        sparsify(model, force=True, exclude="*.1.mlp.c_fc.*" if kind == "gpt2" else "*.1.mlp.down_proj.*")
    expected = with_lora(copy.deepcopy(pruned), **options).merge_and_unload()
    for merged, before in zip(expected.parameters(), pruned.parameters(), strict=True):
        merged.data *= before != 0
    model = merge_lora(model)
    assert type(model) is type(pruned)
    if packed_first:
        assert len({id(one._packed) for one in model.modules() if isinstance(one, Linear)}) == products - 1
    assert_same_logits(model, logits(expected))
    model.save_pretrained(tmp_path)
    assert_same_logits(from_pretrained(tmp_path), logits(expected))


@pytest.mark.parametrize("target", ["lm_head", "embed_tokens"])
def test_merge_lora_spares_what_is_tied(target):
    model = prune_model(tiny_model(tie_word_embeddings=True))
    sparsify(model)
    with pytest.raises(sievemm.InputError, match="get_peft_model"):
        merge_lora(model)
    with pytest.warns(UserWarning, match="tie"):
        model = with_lora(model, target_modules=[target])
        expected = logits(model)
        assert_same_logits(merge_lora(model), expected)


def step(model):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    optimizer.zero_grad()
    sum(one.sum() for one in model.parameters()).backward()
    optimizer.step()


@pytest.mark.parametrize(
    "train",
    [
        lambda model: model.requires_grad_(True),
        lambda model: model.model.layers[0].mlp.up_proj.requires_grad_(),
        lambda model: model.model.layers[0].mlp.up_proj.weight.requires_grad_(),
        lambda model: setattr(model.model.layers[0].mlp.up_proj.weight, "requires_grad", True),
        step,
        lambda model: step(copy.deepcopy(model)),
        lambda model: step(pickle.loads(pickle.dumps(model))),
        lambda model: step(model.model.layers[1]),
        lambda model: step(with_lora(copy.deepcopy(model), target_modules=["q_proj"], modules_to_save=["down_proj"])),
    ],
)
def test_training_the_whole_model_is_refused(train):
    model = prune_model(tiny_model())
    sparsify(model)
    expected = logits(model)
    with pytest.raises(sievemm.InputError, match="LoRA.*densify"):
        train(model)
    assert torch.equal(logits(model), expected)
    densify(model)
    train(model)


def test_the_rest_learns_once_the_packed_layers_are_frozen():
    model, x = nn.Sequential(pruned_linear(), nn.LayerNorm(48, dtype=torch.float16)), integers(3, 128)
    sparsify(model)
    with pytest.raises(sievemm.InputError, match="LoRA.*densify"):
        step(model.requires_grad_(True))
    before = model[0](x)
    model[0].requires_grad_(False).bias.requires_grad_()
    step(model)
    assert (model[0](x) < before).all()


def test_a_head_or_the_biases_may_learn_alone():
    model = prune_model(tiny_model("gpt2", tie_word_embeddings=False))
    sparsify(model)
    for is_trained in (lambda name: name.startswith("lm_head"), lambda name: name.endswith("bias")):
        before = {name: one.requires_grad_(is_trained(name)).clone() for name, one in model.named_parameters()}
        step(model)
        assert all(torch.equal(one, before[name]) != is_trained(name) for name, one in model.named_parameters())


def test_a_model_counts_its_packed_weights():
    model = prune_model(tiny_model())
    count, size = model.num_parameters(), model.get_memory_footprint()
    report = sparsify(model)
    assert model.num_parameters() == count
    assert model.num_parameters(only_trainable=True) == sum(one.numel() for one in model.parameters())
    assert model.get_memory_footprint() == size - sum(one.dense_bytes - one.nbytes for one in report.packed)


@pytest.mark.parametrize("weight_format", ["int4", "int8", "nvfp4"])
@pytest.mark.parametrize("is_pruned", [False, True])
def test_a_merged_lora_is_dropped_only_where_weights_were_pruned(weight_format, is_pruned):
    torch.manual_seed(0)
    weight = torch.randn(48, 128)
    quantized = sievemm.quantize(sievemm.prune(weight, pattern="2:4") if is_pruned else weight, weight_format)
    real = quantized.dequantize()
    config = peft.LoraConfig(target_modules=["0"], init_lora_weights=False)
    model = peft.get_peft_model(nn.Sequential(Linear.from_weight(quantized, torch.zeros(48))), config)
    expected = real + model.base_model.model[0].get_delta_weight("default").detach()
    assert not real.all()
    torch.testing.assert_close(merge_lora(model)[0].weight.clone(), expected * (real != 0) if is_pruned else expected)
