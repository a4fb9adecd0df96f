"""What the commands do to a checkpoint folder."""

import os
import pty
import re
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from checkpoints import (
    INDEX,
    LINEAR,
    LLAMA,
    assert_same_tensors,
    llama_tensors,
    load_checkpoint,
    names_in,
    read_json,
    save_checkpoint,
)
from support import BINARY, assert_same_bits, folder_contents, load, metadata_of, normal, sparse_integers


@pytest.mark.parametrize("shards", [1, 3])
def test_prune_pack_and_unpack_change_only_the_linear_layers(sievemm, shards):
    tensors = llama_tensors()
    save_checkpoint("model", tensors, shards=shards)
    before = folder_contents()
    assert names_in(sievemm.json("inspect model")) == sorted(tensors)
    assert not sievemm.json("check model", status=1)["ok"]

    assert names_in(sievemm.json("prune model --score magnitude --pattern 2:4 -o pruned")) == LINEAR
    pruned = load_checkpoint("pruned")
    for name, tensor in tensors.items():
        if name in LINEAR:
            groups = np.abs(tensor).reshape(-1, 4)
            kept = np.argsort(np.argsort(-groups, stable=True)) < 2
            tensor = np.where(kept.reshape(tensor.shape), tensor, 0)
        assert_same_bits(pruned[name], tensor)
    assert Path("pruned/config.json").read_bytes() == Path("model/config.json").read_bytes()

    report = sievemm.json("pack pruned/ --pattern 2:4 -o packed/")
    assert report["bytes"] == sum(path.stat().st_size for path in Path("packed").iterdir())
    assert read_json("packed/config.json") == LLAMA | {
        "quantization_config": {"quant_method": "sievemm", "format_version": 1}
    }
    packed = load_checkpoint("packed")
    assert all(packed[name].shape == (0,) and name.replace("weight", "bitmask") in packed for name in LINEAR)
    assert names_in(sievemm.json("check packed")) == LINEAR

    sievemm("unpack packed -o again")
    assert_same_tensors(load_checkpoint("again"), pruned)
    assert read_json("again/config.json") == LLAMA
    assert sorted(os.listdir("again")) == sorted(os.listdir("model"))
    assert all(metadata_of(path) == {"format": "pt"} for path in Path("again").glob("*.safetensors"))
    assert shards == 1 or read_json(f"again/{INDEX}")["metadata"]["total_parameters"] == 7
    assert before.items() <= folder_contents().items()


def test_a_packed_shard_stands_alone_and_a_tensor_can_be_named(sievemm):
    weight, x = sparse_integers((48, 64), 0.3), sparse_integers((2, 64), 1)
    save_checkpoint("model", llama_tensors() | {LINEAR[0]: weight}, shards=2)
    sievemm("pack model -o packed")
    np.save("x.npy", x)
    for path in ["packed", "packed/model-00001-of-00002.safetensors"]:
        sievemm(f"matmul {path}:{LINEAR[0]} x.npy -o y.npy")
        np.testing.assert_array_equal(np.load("y.npy"), x @ weight.T)
    sievemm("unpack packed -o all.safetensors")
    assert_same_tensors(load("all.safetensors"), llama_tensors() | {LINEAR[0]: weight})


def test_a_folder_with_no_sparse_matrix_does_not_need_sievemm(sievemm):
    save_checkpoint("model", llama_tensors())
    sievemm("pack model -o packed")
    assert read_json("packed/config.json") == LLAMA
    assert_same_tensors(load_checkpoint("packed"), llama_tensors())


def test_layers_that_are_left_alone_stay_packed(sievemm):
    save_checkpoint("model", llama_tensors())
    sievemm("prune model --score magnitude --sparsity 0.5 -o pruned")
    sievemm("pack pruned -o packed")
    sievemm("prune packed --score magnitude --sparsity 0.75 --exclude '*.mlp.*' -o more")
    listed = {row["name"]: (row["form"], row["sparsity"]) for row in sievemm.json("inspect more")["tensors"]}
    assert [listed[name] for name in LINEAR] == [("bitmask", 0.5), ("dense", 0.75)] * 2
    assert read_json("more/config.json")["quantization_config"]["quant_method"] == "sievemm"


def test_linear_layers_are_told_from_the_rest(sievemm):
    linear = ["bert.pooler.dense", "encoder.layer.0.output.dense", "h.0.mlp.experts.1.w1", "h.0.attn.proj_out", "fc1"]
    others = ["wte", "wpe", "shared", "bert.position_embeddings", "embeddings.0", "block.0.relative_attention_bias"]
    others += ["cls.predictions.transform.dense", "score", "embed_out", "lm_head.dense"]
    others += ["h.0.attn.q_norm", "h.0.mlp.gate", "h.0.router.layer"]
    tensors = {f"{name}.weight": normal((8, 8)) for name in linear + others}
    tensors |= {"output.weight": normal((48, 8)), "h.0.A_log": normal((8, 8)), "h.0.experts.up": normal((2, 8, 8))}
    save_checkpoint("model", tensors, LLAMA | {"num_experts": 8})
    sievemm("prune model --score magnitude --sparsity 0.5 -o pruned")
    assert "h.0.experts.up" in names_in(sievemm.json("pack pruned -o packed"))
    changed = {name for name, tensor in load_checkpoint("pruned").items() if (tensor != tensors[name]).any()}
    assert changed == {f"{name}.weight" for name in linear} | {"h.0.experts.up"}
    assert names_in(sievemm.json("prune model --score magnitude --sparsity 0.5 --include 'w?e.*' -o b")) == [
        "wpe.weight",
        "wte.weight",
    ]


@pytest.mark.parametrize(("model_type", "axis"), [("gpt2", 0), ("gpt_bigcode", 1)])
def test_groups_and_rows_follow_the_inputs_of_a_conv1d(sievemm, model_type, axis):
    name = "h.0.attn.c_attn.weight"
    save_checkpoint("model", {name: normal((32, 96))}, {"model_type": model_type})
    sievemm("prune model --score magnitude --sparsity 0.75 --per row -o rows")
    assert ((load_checkpoint("rows")[name] != 0).mean(axis) == 0.25).all()
    sievemm("prune model --score magnitude --pattern 2:4 -o pruned")
    kept = np.moveaxis(load_checkpoint("pruned")[name] != 0, axis, 1)
    assert (kept.reshape(-1, 4).sum(1) == 2).all()
    sievemm("pack pruned --pattern 2:4 -o packed")
    (row,) = sievemm.json("inspect packed")["tensors"]
    assert (row["shape"], row["form"], row["is_2_4"]) == ([32, 96], "bitmask", True)
    assert sievemm.json("check packed")["ok"]
    sievemm.refuses("pack model --pattern 2:4 -o bad", f"{name}, transposed," if axis == 0 else f"{name} is", lines=2)


def test_other_files_come_along_but_other_weights_do_not(sievemm):
    save_checkpoint("blobs", llama_tensors(), shards=2)
    copied = ["tokenizer.json", "spiece.model", "LICENSE", "templates/chat.jinja"]
    for name in [*copied, "pytorch_model.bin", "onnx/config.json", "onnx/model.onnx", ".git/HEAD"]:
        Path("blobs", name).parent.mkdir(exist_ok=True)
        Path("blobs", name).write_text(name)
    for path in filter(Path.is_file, Path("blobs").rglob("*")):  # as in the Hub's cache
        link = Path("model", path.relative_to("blobs"))
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(path.resolve())
    Path("model/broken").symlink_to("absent")
    assert "not copied: broken, onnx, pytorch_model.bin." in sievemm("pack model -o model/packed").stderr
    files = [path for path in Path("model/packed").rglob("*") if path.is_file() and "safetensors" not in path.name]
    assert {str(path.relative_to("model/packed")) for path in files} == {*copied, "config.json"}
    assert all(Path("model/packed", name).read_text() == name for name in copied)
    assert not any(path.is_symlink() for path in files)


def test_the_output_never_replaces_anything(sievemm):
    save_checkpoint("model", llama_tensors(), shards=2)
    save_checkpoint("earlier", llama_tensors())
    Path("link").symlink_to("model")
    Path("file").write_text("mine")
    for output in ["model", "link/", "model/model.safetensors", "link/model-00001-of-00002.safetensors"]:
        sievemm.refuses(f"pack model -o {output}", "would replace the input")
    sievemm.refuses("pack model -o earlier", "not empty")
    sievemm.refuses("pack model -o file", "not a folder")
    sievemm.refuses("pack model -o absent/out", "absent/out", "Cannot create")
    Path("empty").mkdir()
    sievemm("pack ../model -o .", cwd="empty")
    assert sorted(os.listdir("empty")) == sorted(os.listdir("model"))


def test_a_failed_write_leaves_nothing(sievemm):
    save_checkpoint("model", llama_tensors() | {LINEAR[1]: normal((256, 256))}, shards=2)
    sievemm.refuses(
        "pack model -o packed",
        "packed: model-00002-of-00002.safetensors",
        status=3,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
    )
    assert os.listdir() == ["model"]


def on_a_terminal(line):
    reader, writer = pty.openpty()
    process = subprocess.Popen([BINARY, *line.split()], stdout=subprocess.DEVNULL, stderr=writer)
    os.close(writer)
    return process, os.fdopen(reader, "rb", buffering=0)


def read_to_the_end(terminal):
    text = b""
    with terminal, pytest.raises(OSError):  # how Linux ends a terminal's output
        while True:
            text += terminal.read(4096)
    return text.decode()


@pytest.mark.parametrize("line", ["inspect model", "check model", "pack model -o out"])
def test_only_a_terminal_gets_a_progress_bar(sievemm, line):
    save_checkpoint("model", {name: np.zeros((8, 8), np.float16) for name in LINEAR})
    assert sievemm(line.replace("out", "quiet")).stderr == ""
    process, terminal = on_a_terminal(line)
    text = read_to_the_end(terminal)
    assert process.wait() == 0
    assert re.search(rf"\[#{{15}} {{5}}\] 4/4 {LINEAR[3]}\r\x1b\[K$", text)


def test_an_interrupted_run_leaves_nothing(sievemm):
    """The bar fills the terminal's buffer, which holds the command back until the signal has been sent."""
    save_checkpoint("model", {f"h.{i}.fc.weight": normal((2, 2)) for i in range(5000)})
    process, terminal = on_a_terminal("pack model -o packed")
    while os.listdir() == ["model"] and process.poll() is None:
        time.sleep(0.01)
    process.terminate()
    read_to_the_end(terminal)
    assert process.wait() == -signal.SIGTERM
    assert os.listdir() == ["model"]


def peak_bytes(line):
    """A process counts its parent's memory until it starts a program, so a small parent measures it."""
    measure = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=s.DEVNULL)"
    measure += "; print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    return 1024 * int(subprocess.check_output([sys.executable, "-S", "-c", measure, BINARY, *line.split()]))


def test_memory_holds_one_tensor_at_a_time(sievemm, monkeypatch):
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")
    weight = normal((1024, 1024))
    tensors = {f"h.{i}.fc.weight_{part}": weight for i in range(24) for part in ["orig", "mask"]}
    save_checkpoint("model", tensors | {f"h.{i}.out.weight": weight for i in range(48)}, shards=3)
    for line in [
        "prune model --score magnitude --pattern 2:4 -o a",
        "pack a -o b",
        "check b",
        "inspect b",
        "unpack b -o c",
    ]:
        assert peak_bytes(line) < 3 * weight.nbytes + 50e6, line
