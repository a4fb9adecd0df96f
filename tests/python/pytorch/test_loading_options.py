"""A loaded model is the one that transformers would load, and saving it loses nothing."""

import os
import stat

import pytest
import sievemm
import torch
import transformers
from layer_samples import assert_same_logits, logits, prune_model, tiny_model
from safetensors.torch import load_file, save_file
from sievemm.torch import Linear, from_pretrained, sparsify
from torch.nn.utils import prune

Auto = transformers.AutoModelForCausalLM
TOKENS = torch.arange(3, 11)[None]


def pack(model, folder):
    sparsify(model, force=True)
    model.save_pretrained(folder)
    return folder


def rewrite(folder, change):
    tensors = {name: one.clone() for name, one in load_file(folder / "model.safetensors").items()}
    save_file(change(tensors), folder / "model.safetensors", {"format": "pt"})


def test_layers_that_are_kept_in_float32_stay_so(tmp_path):
    config = transformers.T5Config(vocab_size=48, d_model=32, d_ff=64, d_kv=16, num_layers=1, num_heads=2)
    model = prune_model(transformers.T5ForConditionalGeneration(config))
    model.decoder.block[0].layer[2].DenseReluDense.wo.weight.data *= 1e5
    model.save_pretrained(tmp_path / "pruned")
    reference = type(model).from_pretrained(tmp_path / "pruned", dtype=torch.float16)
    loaded = from_pretrained(pack(model, tmp_path / "packed"), dtype=torch.float16, force=True)
    layers = {name: one.weight.dtype for name, one in loaded.named_modules() if isinstance(one, Linear)}
    assert layers == {name: reference.get_submodule(name).weight.dtype for name in layers}
    assert set(layers.values()) == {torch.float16, torch.float32}
    found, expected = (one(TOKENS, decoder_input_ids=TOKENS).logits for one in (loaded, reference))
    assert (found - expected).abs().max() < 0.01 * expected.abs().max()


def test_key_mapping(tmp_path):
    model = prune_model(tiny_model())
    model.save_pretrained(tmp_path / "renamed")
    rewrite(tmp_path / "renamed", lambda tensors: {k.replace(".mlp.", ".ffn."): v for k, v in tensors.items()})
    with pytest.raises(sievemm.InputError, match="lacks 6 weights of the model's body.*key_mapping"):
        from_pretrained(tmp_path / "renamed")
    from_pretrained(tmp_path / "renamed", key_mapping={r"\.ffn\.": ".mlp."}).save_pretrained(tmp_path / "packed")
    loaded = from_pretrained(tmp_path / "packed", key_mapping={r"\.ffn\.": ".mlp."})
    assert len(loaded.hf_quantizer.report.packed) == 14
    assert_same_logits(loaded, logits(model))


@pytest.mark.parametrize(
    "lost", ["model.norm.weight", "model.embed_tokens.weight", "model.layers.1.mlp.up_proj.weight", "lm_head.weight"]
)
def test_a_checkpoint_that_lacks_part_of_the_body_is_refused(tmp_path, lost):
    prune_model(tiny_model()).save_pretrained(tmp_path)
    rewrite(tmp_path, lambda tensors: {name: one for name, one in tensors.items() if name != lost})
    with pytest.raises(sievemm.InputError, match=f"such as {lost}"):
        from_pretrained(tmp_path)


def test_a_new_or_resized_head_starts_at_random(tmp_path):
    config = transformers.BertConfig(vocab_size=48, hidden_size=32, num_hidden_layers=1, num_attention_heads=2)
    model = prune_model(transformers.BertForMaskedLM(config)).eval()
    expected = model.bert(TOKENS)[0]
    classifier = transformers.AutoModelForSequenceClassification
    pack(prune_model(from_pretrained(pack(model, tmp_path / "a"), model_class=classifier, exclude="*")), tmp_path / "b")
    with pytest.raises(sievemm.InputError, match="ignore_mismatched_sizes"):
        from_pretrained(tmp_path / "b", num_labels=5)
    loaded = from_pretrained(tmp_path / "b", num_labels=5, ignore_mismatched_sizes=True)
    assert loaded(TOKENS).logits.shape == (1, 5) and 0.01 < loaded.classifier.weight.std() < 0.03
    torch.testing.assert_close(loaded.bert(TOKENS)[0], expected)


@pytest.mark.parametrize("source", ["pruned", "packed", "in memory"])
@pytest.mark.filterwarnings("ignore:Attempting to save a model with offloaded")
def test_offloaded_layers_stay_dense_and_are_saved(tmp_path, device, source):
    model = prune_model(tiny_model())
    expected = logits(model)
    model.save_pretrained(tmp_path / "pruned")
    pack(model, tmp_path / "packed")
    places = dict.fromkeys(["model.embed_tokens", "model.layers.0", "model.rotary_emb", "lm_head"], device)
    options = {
        "device_map": places | {"model.norm": "cpu", "model.layers.1": "disk"},
        "offload_folder": tmp_path / "disk",
    }
    if source == "in memory":
        report = sparsify(loaded := Auto.from_pretrained(tmp_path / "pruned", **options), force=True)
    else:
        report = (loaded := from_pretrained(tmp_path / source, force=True, **options)).hf_quantizer.report
    assert (len(report.packed), [one.reason for one in report.dense].count("offloaded")) == (7, 7)
    assert_same_logits(loaded, expected)
    with pytest.raises(sievemm.InputError, match="reads its offloaded layers"):
        loaded.save_pretrained(loaded.name_or_path)
    loaded.save_pretrained(tmp_path / "saved", max_shard_size="50KB")
    assert_same_logits(from_pretrained(tmp_path / "saved"), expected)


@pytest.mark.parametrize("masked", [False, True])
def test_pytorch_model_bin(tmp_path, masked):
    model = prune_model(tiny_model())
    if masked:
        prune.l1_unstructured(model.model.layers[0].mlp.up_proj, "weight", 0.75)
    model.config.save_pretrained(tmp_path)
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    loaded = from_pretrained(tmp_path)
    assert len(loaded.hf_quantizer.report.packed) == 14
    assert_same_logits(loaded, logits(model))


def test_a_variant_is_saved_and_loaded_beside_the_usual_weights(tmp_path):
    model = prune_model(tiny_model())
    expected = logits(model)
    pack(model, tmp_path).joinpath("notes.txt").write_text("mine")
    model.half().save_pretrained(tmp_path, variant="fp16")
    loaded = from_pretrained(tmp_path, variant="fp16", force=True)
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), atol=0, rtol=0)
    assert_same_logits(from_pretrained(tmp_path, dtype=torch.float32), expected)
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("architectures", [["LlamaForCausalLM"], ["LLaMAForCausalLM"], None])
def test_tensors_that_the_model_does_not_use_are_saved_again(tmp_path, architectures):
    prune_model(tiny_model()).save_pretrained(tmp_path)
    rewrite(tmp_path, lambda tensors: tensors | {"mtp.fc.weight": torch.eye(3)})
    model = from_pretrained(tmp_path, architectures=architectures)
    for change in (lambda model: None, sievemm.torch.densify, sparsify):
        change(model)
        model.save_pretrained(tmp_path)
        assert torch.equal(load_file(tmp_path / "model.safetensors")["mtp.fc.weight"], torch.eye(3))


def test_saving_over_a_checkpoint_replaces_all_of_it_or_nothing(tmp_path, monkeypatch):
    prune_model(tiny_model()).save_pretrained(tmp_path)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    model = from_pretrained(tmp_path)
    model.model.norm.weight.data *= 2

    def full_disk(*arguments, **options):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(transformers.modeling_utils, "safe_save_file", full_disk)
        model.save_pretrained(tmp_path)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
    model.save_pretrained(tmp_path, max_shard_size="50KB")  # a model.safetensors that stayed would be read instead
    assert torch.equal(logits(from_pretrained(tmp_path)), logits(model))


def test_a_saved_model_is_no_more_open_than_its_source(tmp_path):
    prune_model(tiny_model()).save_pretrained(tmp_path / "private")
    for path in (tmp_path / "private", *(tmp_path / "private").iterdir()):
        path.chmod(path.stat().st_mode & 0o700)
    from_pretrained(tmp_path / "private").save_pretrained(tmp_path / "new/saved")
    saved = tmp_path / "new/saved"
    assert {stat.S_IMODE(os.stat(path).st_mode) & 0o077 for path in (saved, *saved.iterdir())} == {0}


def test_a_packed_layer_that_was_put_in_by_hand_is_saved(tmp_path):
    model = prune_model(tiny_model(), sparsity=0.99)
    model.model.layers[0].mlp.up_proj = Linear.from_dense(model.model.layers[0].mlp.up_proj)
    model.save_pretrained(tmp_path)
    assert_same_logits(from_pretrained(tmp_path), logits(model))
