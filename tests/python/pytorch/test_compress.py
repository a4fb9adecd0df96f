"""`compress` on tiny models. scripts/perplexity.py measures it on real ones."""

import copy
import math
import pickle

import pytest
import sievemm
import torch
import transformers
from checkpoint_samples import unpack
from layer_samples import assert_same_logits, logits, tiny_model
from safetensors.torch import load_file
from sievemm.torch import Linear, compress, densify, from_pretrained, perplexity, prune
from sievemm.torch.compression import progress, stage, writing
from test_architectures import DENSE, MIXTURES, assert_same_output, output, tiny
from torch import nn

DOWN = "model.layers.0.mlp.down_proj"
BOTH = {"pattern": "2:4", "weight_format": "int4", "group": 32}
QUICK = {"effort": 0.1, "progress": False}


def tokens(rows=9, length=16, seed=0, vocabulary=56):
    return torch.randint(3, vocabulary, (rows, length), generator=torch.Generator().manual_seed(seed))


def language_model(kind="llama", **options):
    """Its blocks matter to its output, and its predictions are far from uniform."""
    short = {} if kind == "gpt2" else {"max_position_embeddings": 32}
    return tiny_model(kind, initializer_range=0.1, **short | options)


def weights(model):
    return {name: one.clone() for name, one in model.state_dict().items()}


def assert_same_weights(model, expected):
    torch.testing.assert_close(model.state_dict(), expected, atol=0, rtol=0)


def correlated(rows, columns=64, seed=0):
    """Most of their variance lies in a few directions, as that of a real layer's input does."""
    mixing = torch.randn(columns, columns, generator=torch.Generator().manual_seed(1))
    spectrum = 0.8 ** torch.arange(columns)
    return torch.randn(rows, columns, generator=torch.Generator().manual_seed(2 + seed)) * spectrum @ mixing


def one_layer(columns=64, rows=48):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(columns, rows, bias=False))


@torch.no_grad()
def error(model, original, x):
    return float((model(x) - original(x)).norm() / original(x).norm())


@pytest.mark.parametrize("amount", [{"pattern": "2:4"}, {"pattern": "1:2"}, {"sparsity": 0.7}])
def test_the_solver_beats_wanda(amount):
    original, ours, wanda = one_layer(), one_layer(), one_layer()
    compress(ours, **amount, calibration=[correlated(2048)[None]], effort=0)
    prune(wanda, **amount, calibration=[correlated(2048)])
    x, weight = correlated(256, seed=1), ours[0].weight.clone()
    assert error(ours, original, x) < error(wanda, original, x) / 3
    assert float((weight == 0).float().mean()) == pytest.approx(amount.get("sparsity", 0.5), abs=0.01)
    assert "pattern" not in amount or sievemm.check(weight, amount["pattern"]).ok


FORMATS = [
    ("int4", 32, False),
    ("int4", "row", True),
    ("int4", "matrix", False),
    ("int8", 64, True),
    ("int8", None, False),
    ("e4m3", "block", False),
    ("e4m3", "row", False),
    ("mxfp4", None, False),
    ("nvfp4", None, False),
]


@pytest.mark.parametrize(("weight_format", "group", "zero_points"), FORMATS)
def test_each_format_beats_rounding_to_nearest_and_is_packed_as_it_was_measured(weight_format, group, zero_points):
    shape = 131, 150  # each has short groups
    original, ours, nearest = one_layer(*shape), one_layer(*shape), one_layer(*shape)
    x, options = correlated(256, 131, seed=1), {"group": group, "zero_points": zero_points}
    calibration = [correlated(4096, 131).view(4, -1, 131)]
    report = compress(ours, weight_format=weight_format, **options, calibration=calibration, evaluation=[x[None]])
    rounded = sievemm.quantize(original[0].weight.detach(), weight_format, **options)
    nearest[0].weight.data = rounded.dequantize()
    assert error(ours, original, x) < error(nearest, original, x) / 2
    assert error(ours, original, x) == pytest.approx(report.quality.error, rel=0.01)
    assert ours[0].weight_format == weight_format
    if isinstance(values := ours[0].unpack().values, sievemm.Quantized):
        assert (values.group, values.zero_points, values.nbytes) == (rounded.group, zero_points, rounded.nbytes)


@pytest.mark.parametrize("amount", [BOTH, {"sparsity": 0.6}], ids=["2:4 int4", "60%"])
def test_training_helps_and_holds_the_zeros(amount, device):
    losses = []
    for effort in (0, 0.5):
        model = language_model()
        report = compress(model, **amount, calibration=[tokens(72, 32)], effort=effort, device=device)
        losses.append(report.quality.kl_divergence)
        assert model.device.type == "cpu" and len(report.packing.packed) == 14
        for weight in (layer.weight.clone() for layer in model.modules() if isinstance(layer, Linear)):
            assert (weight == 0).float().mean() >= amount.get("sparsity", 0.5)
            assert "pattern" not in amount or sievemm.check(weight).ok
    assert losses[1] < 0.9 * losses[0]


def test_the_report_is_of_the_packed_model_on_other_input():
    original, model, text = language_model(), language_model(), tokens(3, seed=1)
    report = compress(model, **BOTH, calibration=[tokens()], evaluation=[text], **QUICK)
    with torch.no_grad():
        ours, theirs = (one(text).logits.log_softmax(-1) for one in (model, original))
    quality = report.quality
    assert quality.kl_divergence == pytest.approx(float((theirs.exp() * (theirs - ours)).sum(-1).mean()), rel=1e-3)
    assert quality.top_token_agreement == pytest.approx(float((ours.argmax(-1) == theirs.argmax(-1)).float().mean()))
    assert quality.perplexity == pytest.approx(perplexity(model, [text]), rel=1e-4)
    assert quality.original_perplexity == pytest.approx(perplexity(original, [text]), rel=1e-4)
    assert report.nbytes < report.original_bytes / 2 and report.speedup > 0 and report.samples == 3
    assert all(word in str(report) for word in ("2:4 and int4 in groups of 32", "Perplexity", "KL", "top token"))


def test_the_samples_that_it_measures_on_are_not_calibrated_on():
    x = correlated(64).view(8, 8, 64)
    other = x.clone()
    other[4] *= 3
    one, another = one_layer(), one_layer()
    compress(one, 0.5, calibration=[x, x], **QUICK)  # each sample comes twice
    compress(another, 0.5, calibration=[other, other], **QUICK)
    assert_same_weights(one, another.state_dict())
    report = compress(one_layer(), 0.5, calibration=[x[:1]], **QUICK)
    assert report.quality is None and "not measured" in str(report)


def test_it_names_a_denser_choice_only_if_that_is_no_larger_and_better():
    def report(**amount):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(512, 512, dtype=torch.bfloat16))
        return compress(model, **amount, calibration=[torch.randn(2, 64, 512).bfloat16()], effort=0)

    half = report(sparsity=0.5)
    assert half.denser.weight_format == "int8" and "A denser choice is smaller and better" in str(half)
    assert half.denser.nbytes < half.nbytes and half.denser.quality.error < half.quality.error
    both = report(pattern="2:4", weight_format="int4")
    assert both.denser is None and both.bits_per_weight == pytest.approx(3.125, abs=0.05)


def test_a_language_model_writes_its_own_calibration(device, capsys):
    def compressed(seed):
        model = language_model(dtype=torch.bfloat16, device=device)
        model.generation_config.update(do_sample=False, eos_token_id=5, max_new_tokens=2)
        report = compress(model, **BOTH, seed=seed, effort=0.1)
        assert report.is_on_own_text and model.generation_config.max_new_tokens == 2 and model.device.type == device[:4]
        return weights(model)

    state = torch.manual_seed(5).get_state()
    first = compressed(0)
    torch.testing.assert_close(compressed(0), first, atol=0, rtol=0)
    assert not torch.equal(compressed(1)[f"{DOWN}.weight"], first[f"{DOWN}.weight"])
    assert "Writing calibration text" in capsys.readouterr().err
    model = one_layer()
    torch.set_rng_state(state)
    compress(model, 0.5, calibration=[correlated(8)], seed=3, **QUICK)
    assert torch.equal(torch.get_rng_state(), state)


def test_its_own_text_is_sampled_and_varied():
    model = language_model(max_position_embeddings=128)
    model.generation_config.update(do_sample=False, eos_token_id=5)
    place = stage.Stage(model, torch.device("cpu"))
    with place.working(seed=0):
        text = writing.write(place, 4, lambda share: None)
        varied = torch.cat(writing.varied(model, text.split(1)))
    assert text.shape == (4, 128) and len(text.unique()) > 64 and text[3, 0] == model.config.bos_token_id
    assert (text != varied).any(1).tolist() == [False, True, False, True] and (text == varied).float().mean() > 0.9


def test_progress_gives_the_time_left(monkeypatch, capsys):
    now = [0.0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    shown = progress.Progress(True)
    shown.begin("Compressing blocks", 32)
    now[0] = 600
    shown.advance(8)
    assert capsys.readouterr().err.splitlines()[-1] == "Compressing blocks: 25%, 30 min left"


def batches_for(model):
    if model.main_input_name == "pixel_values":
        return [{"pixel_values": torch.randn(9, 3, 8, 8, generator=torch.Generator().manual_seed(0))}]
    return [{"input_ids": tokens()} | ({"labels": tokens(seed=1)} if model.config.is_encoder_decoder else {})]


USUAL = ("llama", "gpt2", "t5", "bert", "vit", "mixtral")


@pytest.mark.parametrize(
    "kind",
    [
        kind if kind in USUAL else pytest.param(kind, marks=pytest.mark.slow)
        for kind in DENSE | MIXTURES
        if kind != "rwkv"
    ],
)
def test_any_list_of_blocks_is_compressed_saved_and_loaded(kind, tmp_path, device):
    model, wanda, original = tiny(kind), tiny(kind), tiny(kind)
    batches = batches_for(model)
    report = compress(model, pattern="2:4", calibration=batches, device=device, **QUICK | {"effort": 0.25})
    prune(wanda, pattern="2:4", calibration=batches)
    with torch.no_grad():
        results = [one(**batches[0]) for one in (model, wanda, original)]
    ours, theirs, right = (result.get("logits", result[0]) for result in results)
    assert (ours - right).norm() < (theirs - right).norm()
    assert not [note for note in report.notes if "without training" in note and "pooler" not in note]
    model.save_pretrained(tmp_path)
    assert_same_output(from_pretrained(tmp_path, force=True), output(model))


@pytest.mark.parametrize("weight_format", ["int4", "int8", "e4m3", "mxfp4", "nvfp4"])
def test_the_result_loads_packed_and_unpacks_without_a_change(tmp_path, weight_format):
    model = language_model()
    group = 32 if weight_format == "int4" else None
    compress(model, pattern="2:4", weight_format=weight_format, group=group, calibration=[tokens()], **QUICK)
    model.save_pretrained(tmp_path / "packed")
    expected = logits(model)
    unpacked = unpack(tmp_path / "packed", tmp_path / "unpacked")
    real = unpack(unpacked, tmp_path / "real", "--dequantize")
    for folder in (tmp_path / "packed", unpacked):
        assert_same_logits(from_pretrained(folder), expected)
    assert_same_logits(transformers.AutoModelForCausalLM.from_pretrained(real), expected)
    assert torch.equal(
        load_file(real / "model.safetensors")[f"{DOWN}.weight"], model.get_submodule(DOWN).weight.clone()
    )


def test_an_expert_with_few_tokens_or_none_is_not_ruined():
    model = tiny("mixtral")
    mixture = model.model.layers[0].mlp

    def route(router, args, result):
        """Expert 2 gets one token of each batch, and expert 3 none."""
        *rest, shares, ids = result
        ids = torch.tensor([0, 1]).repeat(len(ids), 1)
        ids[0, 1] = 2
        return *rest, shares, ids

    mixture.gate.register_forward_hook(route)
    before, router = mixture.experts.gate_up_proj.detach().clone(), mixture.gate.weight.clone()
    report = compress(model, pattern="2:4", calibration=[tokens(5, 32)], progress=False)
    after = mixture.experts.gate_up_proj.detach()
    for expert in (2, 3):
        least = (sievemm.prune(before[expert], pattern="2:4") - before[expert]).norm()
        assert sievemm.check(after[expert]).ok and (after[expert] - before[expert]).norm() < 1.05 * least
    assert torch.equal(mixture.gate.weight, router)
    assert "too few tokens" in str(report) and "stay dense" not in str(report)


def test_blocks_that_do_not_run_alone_are_solved_and_the_report_says_so():
    class Counted(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(64, 64)

        def forward(self, x, earlier):
            earlier.append(x)
            return self.layer(x) + earlier[0]

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.blocks, self.unused = nn.ModuleList([Counted(), Counted()]), nn.Linear(64, 64)

        def forward(self, x):
            earlier = []
            return self.blocks[1](self.blocks[0](x, earlier), earlier)

    model = Model()
    unused = model.unused.weight.clone()
    report = compress(model, 0.5, calibration=[correlated(1024).view(4, -1, 64)], **QUICK)
    assert report.quality.error < 0.1 and len(report.packing.packed) == 2 and torch.equal(model.unused.weight, unused)
    assert "left whole" in report.notes[0] and "without training" in report.notes[1]


def test_a_model_too_large_to_be_on_the_device_gives_the_same_result(monkeypatch, device):
    results = []
    for room in (math.inf, 0):
        monkeypatch.setattr(stage.Stage, "_room", lambda self, room=room: room)
        model = language_model(dtype=torch.float16)
        results.append((compress(model, **BOTH, device=device, **QUICK).quality, weights(model)))
    assert results[0][0] == results[1][0]
    torch.testing.assert_close(results[0][1], results[1][1], atol=0, rtol=0)


def test_a_model_that_rescales_its_own_weights_is_refused(device):
    with pytest.raises(sievemm.InputError, match=r"changes rwkv\.blocks\..* as it runs"):
        compress(tiny("rwkv"), 0.5, calibration=[tokens()], device=device, **QUICK)
    model = tiny("rwkv")
    model.config.rescale_every = 0
    assert len(compress(model, 0.5, calibration=[tokens()], device=device, **QUICK).packing.packed) == 14


def test_it_works_in_inference_mode():
    expected, model = language_model(), language_model()
    compress(expected, **BOTH, calibration=[tokens()], **QUICK)
    with torch.inference_mode():
        compress(model, **BOTH, calibration=[tokens()], **QUICK)
        assert torch.equal(logits(model), logits(expected))
        with pytest.raises(sievemm.InputError, match="made in inference mode"):
            compress(language_model(), **BOTH)


def test_padding_does_not_count():
    results, mask = [], (torch.arange(16) < 10).long().repeat(9, 1)
    for filler in (3, 50):
        model = language_model()
        batch = {"input_ids": tokens().masked_fill(mask == 0, filler), "attention_mask": mask}
        results.append((compress(model, 0.5, calibration=[batch], **QUICK).quality, weights(model)))
    assert results[0][0] == results[1][0]
    torch.testing.assert_close(results[0][1], results[1][1], atol=0, rtol=0)


def test_excluded_layers_and_earlier_zeros_stay():
    model = language_model(attention_bias=True)
    prune(model, pattern="2:4", score="magnitude", include=DOWN)
    before = weights(model)
    compress(model, weight_format="int4", group=32, exclude="*.q_proj", calibration=[tokens()], **QUICK)
    densify(model)
    after = weights(model)
    assert all(torch.equal(after[name], before[name]) for name in before if "q_proj" in name or "embed" in name)
    assert not after[f"{DOWN}.weight"][before[f"{DOWN}.weight"] == 0].any()


@pytest.mark.parametrize("kind", ["dead", "repeated", "zeros", "huge", "zero weights"])
def test_a_singular_hessian_does_no_harm(kind):
    x = correlated(64).view(2, 32, 64)
    inputs = {"dead": x * (torch.arange(64) % 2), "repeated": x[..., :1].expand_as(x), "zeros": x * 0, "huge": x * 1e15}
    original, model = one_layer(), one_layer()
    if kind == "zero weights":
        model[0].weight.data[:, :32] = original[0].weight.data[:, :32] = 0
    compress(model, **BOTH, calibration=[inputs.get(kind, x)], **QUICK)
    assert (model[0].weight.clone() - original[0].weight).norm() < 0.7 * original[0].weight.norm()


def test_a_nan_stops_it_with_the_layers_name_and_the_model_as_it_was():
    model = language_model().train()
    before, address = weights(model), model.get_submodule(DOWN).weight.data_ptr()
    model.model.layers[1].mlp.act_fn.register_forward_hook(lambda *call: call[-1] * math.nan)
    with pytest.raises(sievemm.InputError, match=r"model\.layers\.1\.mlp\.down_proj has Inf or NaN"):
        compress(model, **BOTH, calibration=[tokens()], **QUICK)
    assert_same_weights(model, before)
    assert model.training and model.config.use_cache and all(one.requires_grad for one in model.parameters())
    assert model.get_submodule(DOWN).weight.data_ptr() == address
    model.get_submodule(DOWN).weight.data[3, 4] = math.inf
    with pytest.raises(sievemm.InputError, match=f"{DOWN}.weight has Inf or NaN"):
        compress(model, **BOTH)


def interrupted(folder, **options):
    """Stops when the second block starts to learn."""
    model = language_model()

    def stop(*_):
        if torch.is_grad_enabled():
            raise KeyboardInterrupt

    with model.model.layers[1].mlp.register_forward_hook(stop), pytest.raises(KeyboardInterrupt):
        compress(model, **BOTH, resume=folder, **QUICK, **options)
    return model


def test_it_resumes_to_the_same_result(tmp_path, device):
    whole = language_model()
    compress(whole, **BOTH, device=device, **QUICK)
    model = interrupted(tmp_path, device=device)
    assert_same_weights(model, language_model().state_dict())
    kept = {file: file.stat().st_mtime_ns for file in tmp_path.iterdir()}
    assert len(kept) == 3  # the settings, the text and one block
    compress(model, **BOTH, resume=tmp_path, device=device, **QUICK)
    assert_same_weights(model, whole.state_dict())
    assert kept == {file: file.stat().st_mtime_ns for file in kept}


def test_it_resumes_only_its_own_run(tmp_path):
    original = interrupted(tmp_path / "run")

    def refuses(message, model=original, folder=tmp_path / "run", **options):
        with pytest.raises(sievemm.InputError, match=message):
            compress(model, **BOTH | QUICK | options, resume=folder)

    other = copy.deepcopy(original)
    other.model.norm.weight.data[0] += 1
    refuses("another model", other)
    refuses("another amount", group=64)
    refuses("another effort and seed", effort=1, seed=1)
    refuses("another calibration", calibration=[tokens()])
    refuses("another choice of layers", exclude=DOWN)
    refuses("something else than a run", folder=tmp_path)
    file = max((tmp_path / "run").glob("*.safetensors"), key=lambda one: one.stat().st_size)
    flipped = bytearray(file.read_bytes())
    flipped[len(flipped) // 2] ^= 1
    for damaged in (flipped, pickle.dumps(None)):
        file.write_bytes(damaged)
        refuses("damaged")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs an amount"),
        ({"sparsity": 0.5, "pattern": "2:4"}, "Give one of them"),
        ({"sparsity": 50}, "give 0.5"),
        ({"sparsity": math.nan}, "below 1"),
        ({"pattern": "3:4"}, "3:4"),
        ({"sparsity": 0.5, "group": 64}, "belong to a weight format"),
        ({"weight_format": "int3"}, "not a weight format"),
        ({"weight_format": "nvfp4", "group": 64}, "no group 64"),
        ({"sparsity": 0.5, "effort": -1}, "effort is -1"),
        ({"sparsity": 0.5, "seed": -1}, "seed is -1"),
        ({"sparsity": 0.5, "device": "cuda:99"}, "Choose cpu"),
        ({"sparsity": 0.5, "include": "mlp"}, "No linear layer matches"),
        ({"sparsity": 0.5, "calibration": "a text"}, "token_windows"),
        ({"sparsity": 0.5, "calibration": ["a text"]}, "token_windows"),
        ({"sparsity": 0.5, "calibration": []}, "is empty"),
        ({"sparsity": 0.5, "calibration": [tokens() + 1000]}, "token 10"),
        ({"sparsity": 0.5, "calibration": [tokens().float()]}, "can't run on"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(sievemm.InputError, match=message):
        compress(language_model(), **options)


@pytest.mark.parametrize("kind", ["bert", "t5", "vit"])
def test_other_models_need_batches(kind):
    with pytest.raises(sievemm.InputError, match="Give batches"):
        compress(tiny(kind), 0.5)
