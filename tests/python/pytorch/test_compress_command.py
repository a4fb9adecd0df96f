"""`sievemm compress`. Python takes seconds to start, so most cases call what the program would run."""

import json
import os
import random
import subprocess
import sys

import pytest
import sievemm
import torch
import transformers
from layer_samples import tiny_model
from safetensors.torch import load_file, save_file
from sievemm.torch import from_pretrained
from sievemm.torch.compression import pipeline
from sievemm.torch.compression.command import main
from sievemm.torch.compression.text import batches_of, read_text
from test_architectures import COMMAND, tiny
from tokenizers import Tokenizer, models, pre_tokenizers, processors

TEXT = "\n".join(" ".join(f"w{random.Random(i * 9 + j).randrange(3, 56)}" for j in range(9)) for i in range(30))


def tokenizer(template="$A"):
    words = Tokenizer(models.WordLevel({f"w{i}": i for i in range(56)}, "w0"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    words.post_processor = processors.TemplateProcessing(template, special_tokens=[("w1", 1), ("w2", 2)])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=words)


@pytest.fixture(autouse=True)
def model_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiny_model(max_position_embeddings=32).save_pretrained("model")
    tokenizer().save_pretrained("model")
    (tmp_path / "text.txt").write_text(TEXT)


def run(**options):
    usual = {"model": "model", "output": "out", "pattern": "2:4", "effort": 0.1, "json": ""}
    return main([f"{name}={value}" for name, value in (usual | options).items() if value is not None])


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_the_command_writes_a_packed_model_and_only_reads_its_source(tmp_path):
    (tmp_path / "model/LICENSE").write_text("terms")
    (tmp_path / "model/model.safetensors").chmod(0o600)
    (tmp_path / "torch.py").write_text("raise SystemExit(9)")  # the current folder is not searched
    before = contents(tmp_path / "model")
    line = "compress model -o out --pattern 2:4 --weight-format int4 --group 32 --text text.txt --effort 0.1 --json"
    words = [sys.executable, "-P", "-m", "sievemm", *line.split(), "--exclude", "*.o_proj", "--device", "cpu"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert report["amount"] == "2:4 and int4 in groups of 32" and report["quality"]["kl_divergence"] > 0
    assert "Compressing blocks" in done.stderr and contents(tmp_path / "model") == before
    assert sorted(os.listdir()) == ["model", "out", "text.txt", "torch.py"] and sorted(os.listdir("out")) == sorted(
        before
    )
    assert (tmp_path / "out/model.safetensors").stat().st_mode & 0o77 == 0
    model = from_pretrained("out")
    assert [layer.weight_format for layer in model.hf_quantizer.report.packed] == ["int4"] * 12
    assert sievemm.check(model.model.layers[0].mlp.up_proj.weight.clone()).ok


@pytest.mark.parametrize("python", ["without the package", "missing"])
def test_without_the_extra_it_says_how_to_install_it(tmp_path, python):
    (tmp_path / "accelerate.py").write_text("import sievemms_missing_module")
    named = sys.executable if python != "missing" else str(tmp_path / "python")
    environment = os.environ | {"SIEVEMM_PYTHON": named, "PYTHONPATH": str(tmp_path)}
    words = [COMMAND, "compress", "model", "-o", "out", "--sparsity", "50%", "--json"]
    done = subprocess.run(words, capture_output=True, text=True, env=environment)
    assert done.returncode == 3 and "pip install '.[torch]'" in done.stderr
    assert "torch extra" in json.loads(done.stdout)["error"]


def test_the_same_command_goes_on_after_an_interruption(tmp_path, monkeypatch, capsys):
    def interrupt(*_):
        raise KeyboardInterrupt

    assert run(output="whole", json=None) == 0 and "KL divergence" in capsys.readouterr().out
    with monkeypatch.context() as patch:
        patch.setattr(pipeline.Passes, "through_model", interrupt)
        assert run() == 130 and not (tmp_path / "out").exists()
    assert run(seed=1) == 2 and "another seed" in capsys.readouterr().err
    assert run() == 0 and "Writing calibration text" not in capsys.readouterr().err
    resumed, whole = (load_file(f"{folder}/model.safetensors") for folder in ("out", "whole"))
    torch.testing.assert_close(resumed, whole, atol=0, rtol=0)
    assert not (tmp_path / "out.resume").exists()


@pytest.mark.parametrize("kind", ["bert", "t5", "vit"])
def test_models_that_write_no_text(kind, capsys):
    tiny(kind).save_pretrained(kind)
    tokenizer().save_pretrained(kind)
    assert run(model=kind) == 2 and "Give batches" in capsys.readouterr().err
    assert run(model=kind, text="text.txt") == (2 if kind == "vit" else 0)
    result = json.loads(capsys.readouterr().out)
    assert "pixel_values" in result["error"] if kind == "vit" else result["quality"]["kl_divergence"] > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pattern": None}, "needs an amount"),
        ({"sparsity": 0.5}, "Give one of them"),
        ({"model": "nowhere"}, "'nowhere' is no folder"),
        ({"model": "\x1b[2J"}, r"'\x1b[2J' is no folder"),
        ({"model": "model/inner"}, "is no folder. Give"),
        ({"output": "model"}, "no new or empty folder"),
        ({"output": "text.txt"}, "no new or empty folder"),
        ({"output": "model/out"}, "only read"),
        ({"output": "a/b"}, "is no folder. Make it"),
        ({"text": "nothing.txt"}, "No such file"),
        ({"text": "model/model.safetensors"}, "Save the text as UTF-8"),
        ({"text": "model/generation_config.json"}, "Give a few pages"),
        ({"text": "text.txt", "test_text": "text.txt"}, "flatter"),
        ({"windows": 4}, "--text"),
    ],
)
def test_bad_usage(options, message, capsys):
    assert run(**options) == 2
    printed = capsys.readouterr()
    assert message in printed.err and "error" in json.loads(printed.out)
    assert sorted(os.listdir()) == ["model", "text.txt"]


def test_a_checkpoint_that_is_not_whole_or_not_plain_is_refused(tmp_path, capsys):
    assert run(effort=0) == 0
    assert run(model="out", output="again") == 2 and "packed or quantised already" in capsys.readouterr().err
    for file in tmp_path.glob("model/tokenizer*"):
        file.unlink()
    assert run(output="again", text="text.txt") == 2 and "no tokenizer" in capsys.readouterr().err
    tensors = {name: one.clone() for name, one in load_file("model/model.safetensors").items() if "1.mlp" not in name}
    save_file(tensors, "model/model.safetensors", {"format": "pt"})
    assert run(output="again") == 2 and "lacks model.layers.1.mlp" in capsys.readouterr().err


def test_a_text_reads_the_same_however_it_was_saved(tmp_path):
    file, text = tmp_path / "saved.txt", "Grüße\n\n  indented\nend"
    windows, padded = text.replace("\n", "\r\n"), "\n\n" + text.replace("\n", " \t\n") + "\n\n"
    saved = [one.encode() for one in (text, windows, padded, text.replace("\n", "\r"), text.replace("ü", "u\u0308"))]
    for data in (*saved, windows.encode("utf-8-sig")):
        file.write_bytes(data)
        assert read_text(file) == text
    refused = {text.encode("cp1252"): "Byte 2 is not UTF-8", text.encode("utf-16"): "Byte 0 is not UTF-8"}
    for data, message in (refused | {"ab".encode("utf-16-le"): "NUL", b" \r\n": "no text"}).items():
        file.write_bytes(data)
        with pytest.raises(sievemm.InputError, match=message):
            read_text(file)


def test_each_window_has_the_tokenizers_special_tokens(tmp_path):
    windows = torch.cat(batches_of(tmp_path, TEXT, tokenizer("w1 $A w2"), tiny_model(max_position_embeddings=32), 4))
    assert windows.shape == (4, 32) and windows[:, [0, -1]].tolist() == [[1, 2]] * 4 and windows[:, 1:-1].min() > 2
