"""Tiny quantised checkpoints, and their configs."""

import json
import subprocess
from pathlib import Path

import sievemm
import torch
from layer_samples import tiny_model
from safetensors.torch import load_file, save_file

FP8 = torch.float8_e4m3fn
DOWN, OUT = "model.layers.0.mlp.down_proj", "model.layers.0.self_attn.o_proj"
CODES = torch.tensor([0.0, 0, 1, 1]).repeat(64, 16)


def bits(kind="int", strategy="channel", **rest):
    return {"num_bits": 8, "type": kind, "strategy": strategy, "symmetric": True, "dynamic": False} | rest


def group(inputs=None, targets=("Linear",), kind="int", **rest):
    return {"targets": list(targets), "weights": bits(kind), "input_activations": inputs} | rest


def compressed_tensors(*groups, **rest):
    entry = {"quant_method": "compressed-tensors", "quantization_status": "compressed", "sparsity_config": {}}
    return entry | {"config_groups": {f"group_{i}": one for i, one in enumerate(groups)}} | rest


def layer(name=DOWN, dtype=torch.int8, **others):
    tensors = {"weight": CODES.to(dtype), "weight_scale": torch.full((64, 1), 0.5, dtype=torch.bfloat16)} | others
    return {f"{name}.{part}": torch.as_tensor(one) for part, one in tensors.items() if one is not None}


def write(folder, changes, entry, kind="llama", **options):
    tiny_model(kind, **{"intermediate_size": 64, "num_hidden_layers": 1} | options).save_pretrained(folder)
    file = folder / "model.safetensors"
    tensors = {name: one.clone() for name, one in load_file(file).items()}
    changes = changes(tensors) if callable(changes) else changes
    for name in [name for name in changes if name.endswith(("weight_packed", "qweight"))]:
        del tensors[name.rpartition(".")[0] + ".weight"]
    save_file(tensors | changes, file, {"format": "pt"})
    config = json.loads((folder / "config.json").read_text())
    if entry is not None and "producer" in entry:
        (folder / "hf_quant_config.json").write_text(json.dumps(entry))
    elif entry is not None:
        (folder / "config.json").write_text(json.dumps(config | {"quantization_config": entry}))
    return folder


def modelopt(algorithm):
    return {"producer": {"name": "modelopt"}, "quantization": {"quant_algo": algorithm, "exclude_modules": []}}


def outputs(model, name=DOWN):
    """For two tokens of ones. The first has a million where the weights are zero, beside which a 1 rounds to 0."""
    x = torch.ones(2, 64, device=model.device)
    x[0, 0] = 1e6
    return model.get_submodule(name)(x)[:, 0].round(decimals=3).tolist()


def unpack(source, folder, *options):
    command = Path(sievemm.__file__).with_name("bin") / "sievemm"
    subprocess.run([command, "unpack", source, "-o", folder, *options], check=True, stdout=subprocess.DEVNULL)
    return folder


def saved_and_unpacked(model, folder):
    model.save_pretrained(folder / "saved")
    unpack(folder / "saved", folder / "unpacked")
    config = json.loads((folder / "unpacked/config.json").read_text())
    return load_file(folder / "unpacked/model.safetensors"), config.get("quantization_config")


def assert_same_tensors(found, folder):
    expected = {name: one for file in folder.glob("*.safetensors") for name, one in load_file(file).items()}
    assert {name: one.dtype for name, one in found.items()} == {name: one.dtype for name, one in expected.items()}
    as_floats = ({name: one.double() for name, one in tensors.items()} for tensors in (found, expected))
    torch.testing.assert_close(*as_floats, atol=0, rtol=0)


BY_TOKEN, BY_TENSOR = bits(strategy="token", dynamic=True), bits(strategy="tensor", dynamic=True)
