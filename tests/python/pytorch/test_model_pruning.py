import copy
import json
import math
import subprocess
import sys

import pytest
import sievemm
import torch
import transformers
from sievemm.torch import perplexity, prune, sparsify, token_windows
from torch import nn
from torch.nn.utils.prune import l1_unstructured

SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "vocab_size": 50}
BY_MAGNITUDE = {"score": "magnitude"}


def tiny(name, **options):
    torch.manual_seed(0)
    kind = getattr(transformers, name)
    return kind(kind.config_class(**SIZES, intermediate_size=48, pad_token_id=0, **options))


def letters(text, **options):
    return {"input_ids": [ord(letter) - ord("a") for letter in text]}


def largest(scores, group, kept):
    """A mask of the `kept` largest in each run of `group`."""
    return (scores.reshape(-1, group).argsort(descending=True).argsort() < kept).view_as(scores)


@pytest.mark.parametrize("conv1d", [False, True])
@pytest.mark.parametrize("calibrated", [False, True])
@pytest.mark.parametrize(
    ("amount", "group", "share"),
    [
        ({"sparsity": 0.75, "per": "row"}, 24, 0.75),
        ({"sparsity": 0.75, "per": "matrix"}, 240, 0.75),
        ({"pattern": "2:4"}, 4, 0.5),
    ],
)
def test_the_largest_scores_survive(device, conv1d, calibrated, amount, group, share):
    torch.manual_seed(0)
    layer = (transformers.Conv1D(10, 24) if conv1d else nn.Linear(24, 10)).to(device)
    weight = layer.weight.detach().t() if conv1d else layer.weight.detach()
    original = weight.clone()
    batches = [torch.randn(3, 5, 24) * torch.logspace(-1, 1, 24) for _ in range(2)]
    norms = torch.cat(batches).flatten(0, 1).norm(dim=0).to(device) if calibrated else 1
    score = {"calibration": iter(batches)} if calibrated else BY_MAGNITUDE
    assert prune(nn.Sequential(layer), **score, **amount) == {"0": share}
    assert torch.equal(weight, original * largest(original.abs() * norms, group, group * (1 - share)))


def test_wanda_prunes_each_row_alike_even_where_features_are_silent():
    model = nn.Sequential(nn.Dropout(1), nn.Linear(8, 4, dtype=torch.float16))
    prune(model, 0.25, calibration=[torch.tensor([0, 0, 0, 0, 0, 0, 1e3, 1e3]).half()])
    kept = model[1].weight != 0
    assert kept.sum(1).tolist() == [6] * 4 and kept[:, 6:].all()
    assert model.training and not model[1]._forward_pre_hooks


@pytest.mark.parametrize("name", ["LlamaForCausalLM", "MixtralForCausalLM"])
def test_padding_does_not_count(name):
    model, ids = tiny(name, num_key_value_heads=2), torch.arange(1, 9)[None]
    twin = copy.deepcopy(model)
    padded = nn.functional.pad(ids, (0, 24))
    prune(model, 0.5, calibration=[ids])
    prune(twin, 0.5, calibration=[{"input_ids": padded, "attention_mask": padded != 0}])
    assert all(torch.equal(*pair) for pair in zip(model.parameters(), twin.parameters(), strict=True))


@pytest.mark.parametrize(
    "name", ["LlamaForCausalLM", "GPT2LMHeadModel", "BertForMaskedLM", "BertForSequenceClassification"]
)
def test_it_prunes_what_the_command_does(name, tmp_path):
    model = tiny(name)
    model.save_pretrained(tmp_path / "dense")
    line = [sys.executable, "-m", "sievemm", "prune", "dense", "--pattern", "2:4", "-o", "pruned", "--json"]
    line += ["--score", "magnitude"]
    report = json.loads(subprocess.check_output(line, cwd=tmp_path))
    assert {f"{layer}.weight" for layer in prune(model, pattern="2:4", **BY_MAGNITUDE)} == {
        row["name"] for row in report["tensors"]
    }
    stored = type(model).from_pretrained(tmp_path / "pruned").state_dict()
    assert all(torch.equal(tensor, stored[key]) for key, tensor in model.state_dict().items())


def test_a_head_is_pruned_on_request_unless_it_is_the_embedding():
    assert list(prune(tiny("LlamaForCausalLM"), 0.5, include="lm_head", **BY_MAGNITUDE)) == ["lm_head"]
    pruned = prune(
        tiny("LlamaForCausalLM", tie_word_embeddings=True), 0.5, include="*", exclude="*.mlp.*", **BY_MAGNITUDE
    )
    assert len(pruned) == 8 and all("self_attn" in name for name in pruned)


def test_each_expert_is_scored_on_its_own_tokens():
    model, ids = tiny("MixtralForCausalLM", num_key_value_heads=2, num_local_experts=8), torch.arange(1, 4)[None]
    experts, calls = model.model.layers[0].mlp.experts, []
    implementation, original = model.config._experts_implementation, copy.deepcopy(experts)
    experts.register_forward_pre_hook(lambda _, arguments: calls.append(arguments))
    prune(model, 0.5, calibration=[ids])
    [(x, chosen, _)] = calls
    assert model.config._experts_implementation == implementation and len(chosen.unique()) < 8
    for expert, (gate_up, down) in enumerate(zip(original.gate_up_proj, original.down_proj, strict=True)):
        tokens = x[(chosen == expert).any(1)]
        norms = (tokens if len(tokens) else x).norm(dim=0)
        assert torch.equal(experts.gate_up_proj[expert] != 0, largest(gate_up.abs() * norms, 32, 16))
        if len(tokens):
            gate, up = (tokens @ gate_up.T).chunk(2, 1)
            norms = (nn.functional.silu(gate) * up).norm(dim=0)
            assert torch.equal(experts.down_proj[expert] != 0, largest(down.abs() * norms, 48, 24))


def test_a_pattern_passes_over_a_router():
    model = tiny("PhimoeForCausalLM", num_key_value_heads=2, num_local_experts=4)
    pruned = prune(model, 0.5, include="*.0.mlp.*", **BY_MAGNITUDE)
    assert list(pruned) == [f"model.layers.0.mlp.experts.{name}_proj" for name in ("gate_up", "down")]


def test_a_layer_that_never_ran_is_named_and_stays_whole():
    model = nn.Sequential(nn.Linear(8, 8))
    model[0].spare = nn.Linear(8, 8)
    with pytest.warns(UserWarning, match="0.spare"):
        assert prune(model, 0.5, calibration=[torch.ones(8)]) == {"0": 0.5}
    assert model[0].spare.weight.all()


@pytest.mark.parametrize(
    ("options", "spoil", "message"),
    [
        ({"sparsity": 50}, None, "fraction"),
        ({"pattern": "2:4"}, None, "sparsity or a pattern"),
        ({"score": None}, None, "ruins a model.*score='magnitude'"),
        ({"score": "wanda"}, None, "needs a calibration"),
        ({"score": "hessian"}, None, "'wanda' or 'magnitude'"),
        ({"score": "magnitude", "calibration": [torch.ones(8)]}, None, "takes no calibration"),
        ({"include": "fc"}, None, "No linear layer matches"),
        ({"exclude": "*"}, None, "No layer is left"),
        ({"calibration": []}, None, "at least one batch"),
        ({"calibration": ["Some text"]}, None, "token_windows"),
        ({"calibration": [torch.full((8,), math.inf)]}, None, "Inf or NaN"),
        ({}, lambda model: l1_unstructured(model[1], "weight", 1), "prune.remove"),
        ({}, lambda model: model[1].to("meta"), "meta"),
        ({}, lambda model: prune(model, 0.5, include="1", **BY_MAGNITUDE) and sparsify(model, force=True), "densify"),
    ],
)
def test_a_refusal_changes_nothing(options, spoil, message):
    model = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8))
    if spoil:
        spoil(model)
    with pytest.raises(sievemm.InputError, match=message):
        prune(model, **{"sparsity": 0.5} | ({} if "calibration" in options else BY_MAGNITUDE) | options)
    assert model[0].weight.all()


def test_windows_are_spread_over_the_text():
    assert [window.tolist() for window in token_windows(letters, "abcdefghi", 2, 2)] == [[[0, 1]], [[4, 5]]]
    assert len(token_windows(letters, "abcdefghi", 2)) == 4
    with pytest.raises(sievemm.InputError, match="9 tokens"):
        token_windows(letters, "abcdefghi", 2, 5)


def test_perplexity_is_that_of_the_models_own_loss():
    model, windows = tiny("GPT2LMHeadModel", initializer_range=0.5), token_windows(letters, "thequickbrownfox", 8)
    measured = perplexity(model, windows)
    ids = torch.cat(windows)
    assert measured == pytest.approx(model.eval()(ids, labels=ids).loss.exp().item(), rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"])
def test_wanda_keeps_more_of_a_real_model_than_magnitude(name, pytestconfig):
    text = (pytestconfig.rootpath / "LICENSE").read_text()
    windows = token_windows(transformers.AutoTokenizer.from_pretrained(name), " ".join(text.split()), 128, 4)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    by_magnitude, dense = copy.deepcopy(model), perplexity(model, windows[3:])
    prune(model, 0.5, calibration=windows[:3])
    prune(by_magnitude, 0.5, **BY_MAGNITUDE)
    assert dense < perplexity(model, windows[3:]) < perplexity(by_magnitude, windows[3:]) / 2
