import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import sievemm
import torch
import transformers
from layer_samples import assert_same_logits, logits, prune_model, tiny_model
from safetensors.torch import load_file, save_file
from sievemm.torch import Linear, densify, from_pretrained, sparsify
from tokenizers import Tokenizer, models, pre_tokenizers
from torch.nn.utils import prune

ROOT = Path(__file__).resolve().parents[3]
SAMPLES = ROOT / "tests/samples"
Auto = transformers.AutoModelForCausalLM


def run(*arguments):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def packed_layers(model):
    return sum(isinstance(layer, Linear) for layer in model.modules())


def load_cleanly(path, **options):
    model, info = from_pretrained(path, output_loading_info=True, **options)
    assert not any(info.values())
    return model


@pytest.mark.parametrize(("kind", "layers"), [("llama", 14), ("qwen2", 14), ("gpt2", 8)])
@pytest.mark.parametrize("shard_size", ["1GB", "20KB"])
def test_save_pretrained_writes_a_packed_checkpoint(tmp_path, kind, layers, shard_size):
    model = prune_model(tiny_model(kind))
    sparsify(model)
    model.save_pretrained(tmp_path / "packed", max_shard_size=shard_size)
    config = json.loads((tmp_path / "packed/config.json").read_text())
    assert config["quantization_config"] == {"quant_method": "sievemm", "format_version": 1}
    for loaded in (load_cleanly(tmp_path / "packed"), Auto.from_pretrained(tmp_path / "packed")):
        assert (packed_layers(loaded), type(loaded), loaded.training) == (layers, type(model), False)
        assert torch.equal(logits(loaded), logits(model))

    run("-m", "sievemm", "unpack", tmp_path / "packed", "-o", tmp_path / "dense")
    dense = Auto.from_pretrained(tmp_path / "dense")
    torch.testing.assert_close(dense.state_dict(), prune_model(tiny_model(kind)).state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
@pytest.mark.parametrize("form", ["pruned", "packed", "all packed", "masked"])
def test_each_form_loads_onto_a_device_in_a_type(tmp_path, device, kind, form):
    model, path = prune_model(tiny_model(kind), pattern="2:4"), tmp_path / "pruned"
    model.get_input_embeddings().weight.data[:, ::2] = 0
    expected = logits(model)
    if form == "masked":
        for name, layer in model.named_modules():
            if name.endswith(("proj", "embed_tokens")):
                prune.custom_from_mask(layer, "weight", layer.weight != 0).weight_orig.data += layer.weight == 0
    (model.base_model if kind == "gpt2" else model).save_pretrained(path)  # as on the Hub, GPT-2's names lack a prefix
    if form.endswith("packed"):
        run("-m", "sievemm", "pack", path, "-o", path := tmp_path / "packed", *["--include", "*"] * (form != "packed"))
    loaded = load_cleanly(path, dtype=torch.float16, device_map=device, model_class=Auto, force=True)
    assert packed_layers(loaded) == len(loaded.hf_quantizer.report.packed) == (8 if kind == "gpt2" else 14)
    assert {(one.dtype, str(one.device)) for one in loaded.parameters()} == {(torch.float16, device)}
    assert_same_logits(loaded, expected)


def test_a_model_is_never_dense_as_a_whole(tmp_path, monkeypatch):
    prune_model(tiny_model()).save_pretrained(tmp_path)
    dense_layers, swap = [], torch.nn.Module.set_submodule

    def count(model, *arguments):
        layers = [one for one in model.model.modules() if type(one) is torch.nn.Linear]
        dense_layers.append(sum(not layer.weight.is_meta for layer in layers))
        swap(model, *arguments)

    monkeypatch.setattr(torch.nn.Module, "set_submodule", count)
    from_pretrained(tmp_path, device_map="auto", force=True)
    assert (len(dense_layers), max(dense_layers)) == (14, 3)


def test_options_reach_the_config_and_the_choice(tmp_path):
    model = prune_model(tiny_model())
    sparsify(model)
    model.save_pretrained(tmp_path)
    loaded = load_cleanly(tmp_path, exclude="*.mlp.*", fuse=False, attn_implementation="eager", use_cache=False)
    assert (packed_layers(loaded), loaded.config._attn_implementation, loaded.config.use_cache) == (8, "eager", False)
    assert not any(layer.runs_with for layer in loaded.hf_quantizer.report.layers)
    assert_same_logits(loaded.half(), logits(model))


def test_densify_gives_back_an_ordinary_model(tmp_path):
    model = prune_model(tiny_model("gpt2"))
    sparsify(model)
    densify(model)
    model.save_pretrained(tmp_path)
    assert "quantization_config" not in json.loads((tmp_path / "config.json").read_text())
    assert torch.equal(logits(Auto.from_pretrained(tmp_path)), logits(prune_model(tiny_model("gpt2"))))


@pytest.mark.parametrize("sample", ["bitmask", "2of4", "bitmask-int8", "2of4-fp8"])
def test_checkpoints_of_compressed_tensors_load_exactly(tmp_path, device, sample):
    written = load_file(SAMPLES / f"{sample}.safetensors")
    model = load_cleanly(SAMPLES / sample, device_map=device, force=True)
    model.save_pretrained(tmp_path)
    for loaded in (model, load_cleanly(tmp_path, device_map=device, force=True)):
        layers = {name: one.unpack() for name, one in loaded.named_modules() if isinstance(one, Linear)}
        assert len(layers) == 7 * loaded.config.num_hidden_layers
        for name, dense in layers.items():
            assert dense.values.dtype == written[f"{name}.weight"].dtype
            assert torch.equal(dense.values.float().cpu(), written[f"{name}.weight"].float())
            for scale in ("weight_scale", "input_scale"):
                if f"{name}.{scale}" in written:
                    assert (getattr(dense, scale).cpu() == written[f"{name}.{scale}"].flatten().float()).all()
        for name, parameter in loaded.named_parameters():
            assert torch.equal(parameter.cpu(), written[name])
    assert "compressed_tensors" not in sys.modules
    packed = logits(model)
    densify(model)
    assert (packed - logits(model)).norm() < 0.1 * packed.norm()  # X is no longer rounded to 8 bits


def test_a_checkpoint_that_does_not_fit_is_refused_by_name(tmp_path):
    model = prune_model(tiny_model())
    model.save_pretrained(tmp_path)
    with pytest.raises(
        sievemm.InputError, match=r"gate_proj.weight is \(160, 64\), but the config asks for \(96, 64\)"
    ):
        from_pretrained(tmp_path, intermediate_size=96)
    tensors = load_file(tmp_path / "model.safetensors")
    save_file(tensors | {"model.norm.weight": torch.ones(1)}, tmp_path / "model.safetensors")
    with pytest.raises(sievemm.InputError, match=r"model.norm.weight is \(1,\)"):
        from_pretrained(tmp_path)
    model.config.quantization_config = {"quant_method": "gptq"}
    model.config.save_pretrained(tmp_path)
    with pytest.raises(sievemm.InputError, match="gptq"):
        from_pretrained(tmp_path)


def test_damage_is_an_error_in_any_tensor(tmp_path):
    model = prune_model(tiny_model())
    sparsify(model)
    model.save_pretrained(tmp_path)
    file = tmp_path / "model.safetensors"
    whole = file.read_bytes()
    start = 8 + int.from_bytes(whole[:8], "little")
    for name in ("model.norm.weight", "model.layers.1.mlp.up_proj.compressed"):
        place = start + json.loads(whole[8:start])[name]["data_offsets"][0]
        file.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        with pytest.raises(sievemm.InputError, match=f"checksum of '{name}'"):
            from_pretrained(tmp_path)


def test_a_pointer_or_a_shard_outside_the_folder_is_refused(tmp_path):
    model = prune_model(tiny_model())
    model.save_pretrained(tmp_path / "other")
    model.save_pretrained(tmp_path / "model", max_shard_size="20KB")
    config = json.loads((tmp_path / "model/config.json").read_text())
    (tmp_path / "model/config.json").write_text(json.dumps(config | {"dtype": None}))  # so that a shard is asked
    min(tmp_path.glob("model/*.safetensors")).write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(sievemm.InputError, match="Git LFS pointer"):
        from_pretrained(tmp_path / "model")
    index = {"metadata": {}, "weight_map": {"model.norm.weight": "../other/model.safetensors"}}
    (tmp_path / "model/model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(sievemm.InputError, match="in the folder itself"):
        from_pretrained(tmp_path / "model")


def test_the_model_example(tmp_path, monkeypatch, capsys):
    words = Tokenizer(models.WordLevel({f"w{i}": i for i in range(96)}, "w0"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(tmp_path / "tiny")
    tiny_model(max_position_embeddings=32).save_pretrained(tmp_path / "tiny")
    monkeypatch.setattr(sys, "argv", ["", f"{tmp_path}/packed", f"--model={tmp_path}/tiny", "--prompt=w5 w6"])
    runpy.run_path(str(ROOT / "examples/generate.py"))
    *report, text = capsys.readouterr().out.splitlines()
    assert (report[-2].startswith("Packed 14 of 15"), text.split()[:2], len(text.split())) == (True, ["w5", "w6"], 18)


@pytest.mark.slow
def test_the_model_example_with_a_real_model(tmp_path):
    printed = run(ROOT / "examples/generate.py", tmp_path, "--effort=0")
    assert "\nPacked 210 of 211 linear layers" in printed
    assert len(printed.partition("The capital of France is")[2].split()) > 3


IN_A_NEW_PROCESS = """
import sys, torch, sievemm.torch
for folder in sys.argv[1:]:
    model = sievemm.torch.from_pretrained(folder, dtype=torch.float32)
    assert len(model.hf_quantizer.report.dense) == 1
    torch.save(model(torch.arange(3, 17).view(2, 7)).logits.detach(), folder + ".pt")
"""


@pytest.mark.slow
@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"])
def test_real_models_keep_their_logits(tmp_path, name):
    expected = {}
    for folder, how in {tmp_path / "half": {"sparsity": 0.5}, tmp_path / "2of4": {"pattern": "2:4"}}.items():
        model = prune_model(Auto.from_pretrained(name), **how)
        weights = {key: value.clone() for key, value in model.state_dict().items()}
        sparsify(model)
        model.save_pretrained(folder)
        dense = Auto.from_pretrained(name, dtype=torch.float32)
        dense.load_state_dict(weights)
        expected[folder] = logits(dense)
    run("-c", IN_A_NEW_PROCESS, *expected)
    for folder, reference in expected.items():
        torch.testing.assert_close(torch.load(f"{folder}.pt"), reference, atol=1e-4 * reference.abs().max(), rtol=0)
    assert from_pretrained(name).hf_quantizer.report.packed == ()  # by its name on the Hub, and not pruned
