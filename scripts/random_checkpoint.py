"""Writes checkpoints of random weights in each quantised format, and pruned, for timing and testing what loads them."""

import json
import math
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeAlias

import sievemm
import torch
import transformers
from safetensors.torch import save_file
from torch import Tensor
from transformers.core_model_loading import revert_weight_conversion

Parts: TypeAlias = dict[str, Tensor]

GROUP = 128
FP8 = torch.float8_e4m3fn
LLAMA_3_8B = {"hidden_size": 4096, "intermediate_size": 14336, "num_attention_heads": 32, "num_key_value_heads": 8}
QWEN3_30B_A3B = {"hidden_size": 2048, "num_attention_heads": 32, "num_key_value_heads": 4, "head_dim": 128}
QWEN3_30B_A3B |= {"num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768}


def llama_3_8b(layers: int) -> Any:
    config = transformers.LlamaConfig(**LLAMA_3_8B, vocab_size=128256, num_hidden_layers=layers, eos_token_id=None)
    config.architectures, config.max_position_embeddings = ["LlamaForCausalLM"], 8192
    return config


def qwen3_30b_a3b(layers: int) -> Any:
    """With a fifth of its vocabulary, so that the head does not outweigh a few blocks."""
    config = transformers.Qwen3MoeConfig(**QWEN3_30B_A3B, vocab_size=32768, num_hidden_layers=layers)
    config.architectures, config.max_position_embeddings, config.norm_topk_prob = ["Qwen3MoeForCausalLM"], 8192, True
    return config


def words(*shape: int) -> Tensor:
    return torch.randint(-(2**31), 2**31, shape, dtype=torch.int32)


def scales(*shape: int, code: float) -> Tensor:
    """They make weights of about 0.02 from codes of about `code`."""
    return ((torch.rand(shape) + 0.5) * 0.02 / code).half()


def one_of(choices: list[int], *shape: int) -> Tensor:
    return torch.tensor(choices, dtype=torch.uint16).view(torch.int16)[torch.randint(len(choices), shape)]


def int4(m: int, k: int) -> Parts:
    codes = words(m, k // 8)
    is_least = ~(codes | codes >> 1 | codes >> 2 | codes >> 3) & 0x11111111  # -8 becomes 0, so that the mean is 0
    parts = {"weight_packed": codes | is_least << 3, "weight_scale": scales(m, k // GROUP, code=4)}
    return parts | {"weight_shape": torch.tensor([m, k])}


def pruned_int4(m: int, k: int) -> Parts:
    parts, kept = int4(m, k), one_of([0x00FF, 0x0F0F, 0xF00F, 0x0FF0, 0xF0F0, 0xFF00], m, k // 4).view(torch.int32)
    zeros = torch.tensor(0x88888888, dtype=torch.uint32).view(torch.int32)
    return parts | {"weight_packed": parts["weight_packed"] & kept | zeros & ~kept}


def int8(m: int, k: int) -> Parts:
    parts = {
        "weight_packed": words(m, k // 4) | 0x01010101,
        "weight_scale": scales(m, 1, code=74),
    }  # odd: the mean is 0
    return parts | {"weight_shape": torch.tensor([m, k])}


def marlin_24(m: int, k: int) -> Parts:
    positions = one_of([0x4E8D, 0x9C4E, 0xD98C, 0xE4C9], k // 32, 2 * m)
    return {"weight_packed": words(k // 32, 2 * m), "scale_packed": scales(k // GROUP, m, code=3), "meta": positions}


def gptq(m: int, k: int) -> Parts:
    order = torch.randperm(k, generator=torch.Generator().manual_seed(k))  # layers with one input have one order
    zeros = words(k // GROUP, m // 8) & 0x11111111 | 0x66666666
    parts = {"qweight": words(k // 8, m), "qzeros": zeros, "scales": scales(k // GROUP, m, code=4)}
    return parts | {"g_idx": (order // GROUP).int()}


def awq(m: int, k: int) -> Parts:
    zeros = (words(k // GROUP, m // 8) & 0x11111111) + 0x77777777
    return {"qweight": words(k, m // 8), "qzeros": zeros, "scales": scales(k // GROUP, m, code=4)}


def nvfp4(m: int, k: int, names: tuple[str, str], matrix_scale: float) -> Parts:
    parts = {names[0]: words(m, k // 8).view(torch.uint8), names[1]: torch.tensor([matrix_scale])}
    return parts | {"weight_scale": scales(m, k // 16, code=1e-4).to(FP8)}


def mxfp4(m: int, k: int) -> Parts:
    exponents = torch.randint(119, 122, (m, k // 32), dtype=torch.uint8)
    return {"weight_packed": words(m, k // 8).view(torch.uint8), "weight_scale": exponents}


def fp8_codes(m: int, k: int) -> Tensor:
    return (words(m, k // 4).view(torch.uint8) & 0x8F | 0x60).view(FP8)


def fp8_blocks(m: int, k: int) -> Parts:
    blocks = math.ceil(m / GROUP), math.ceil(k / GROUP)
    return {"weight": fp8_codes(m, k), "weight_scale_inv": scales(*blocks, code=64).float()}


def pruned_fp8(m: int, k: int) -> Parts:
    return {"weight": sievemm.prune(fp8_codes(m, k), pattern="2:4"), "weight_scale": scales(m, 1, code=64)}


def pruned_floats(m: int, k: int, **amount: Any) -> Parts:
    return {"weight": sievemm.prune((torch.randn(m, k) / 35).bfloat16(), **amount)}


def compressed_tensors(name: str, inputs: dict[str, Any] | None = None, **weights: Any) -> dict[str, Any]:
    weights = {"num_bits": 4, "type": "int", "symmetric": True, "strategy": "group", "group_size": GROUP} | weights
    group = {"targets": ["Linear"], "weights": weights, "input_activations": inputs}
    entry = {"quant_method": "compressed-tensors", "format": name, "config_groups": {"group_0": group}}
    return entry | {"quantization_status": "compressed", "ignore": ["lm_head"], "sparsity_config": {}}


EIGHT_BITS = {"num_bits": 8, "type": "float", "group_size": None}
# Each with its quantization_config, and what makes the parts of a layer of m by k.
FORMATS: dict[str, tuple[dict[str, Any] | None, Callable[[int, int], Parts]]] = {
    "int4": (compressed_tensors("pack-quantized"), int4),
    "int4 2:4": (compressed_tensors("pack-quantized"), pruned_int4),
    "int8": (compressed_tensors("pack-quantized", num_bits=8, strategy="channel", group_size=None), int8),
    "marlin-24": (compressed_tensors("marlin-24"), marlin_24),
    "GPTQ": ({"quant_method": "gptq", "bits": 4, "group_size": GROUP, "sym": False, "desc_act": True}, gptq),
    "AWQ": ({"quant_method": "awq", "bits": 4, "group_size": GROUP, "version": "gemm"}, awq),
    "NVFP4": (
        compressed_tensors("nvfp4-pack-quantized", type="float", strategy="tensor_group", group_size=16),
        partial(nvfp4, names=("weight_packed", "weight_global_scale"), matrix_scale=3e4),
    ),
    "ModelOpt NVFP4": (
        {"quant_method": "modelopt", "quant_algo": "NVFP4"},
        partial(nvfp4, names=("weight", "weight_scale_2"), matrix_scale=3e-5),
    ),
    "MXFP4": (compressed_tensors("mxfp4-pack-quantized", type="float", group_size=32), mxfp4),
    "fp8 blocks": (
        {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]},
        fp8_blocks,
    ),
    "fp8 2:4": (
        compressed_tensors(
            "float-quantized", EIGHT_BITS | {"strategy": "token", "dynamic": True}, strategy="channel", **EIGHT_BITS
        ),
        pruned_fp8,
    ),
    "bf16 50%": (None, partial(pruned_floats, sparsity=0.5)),
    "bf16 2:4": (None, partial(pruned_floats, pattern="2:4")),
}


def in_gpt_oss_mxfp4(tensors: Parts) -> Parts:
    """The tensors of a gpt-oss, with random codes in place of its stacks. Its quant_method is then "mxfp4"."""
    tensors = dict(tensors)
    for name in [name for name in tensors if name.endswith(("gate_up_proj", "down_proj"))]:
        experts, k, m = tensors.pop(name).shape
        parts = mxfp4(experts * m, k)
        tensors[f"{name}_blocks"] = parts["weight_packed"].view(experts, m, k // 32, 16)
        tensors[f"{name}_scales"] = parts["weight_scale"].view(experts, m, k // 32) + 2
    return tensors


def write_checkpoint(folder: Path, kind: str, config: Any, embedding: float = 0.02) -> Path:
    """A bf16 model with a shard for each block. To save time, all its blocks have the same weights.

    `embedding` is the spread of the embeddings. The weights are drawn on PyTorch's default device.
    """
    entry, make = FORMATS[kind]
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config)
    outlines = revert_weight_conversion(model, model.state_dict())  # each expert gets layers of its own
    if entry and "ignore" in entry and any(".experts." in name for name in outlines):
        entry = entry | {"ignore": [*entry["ignore"], "re:.*gate$"]}

    @cache
    def parts_of(module: str, shape: torch.Size) -> Parts:
        if module.endswith(("_proj", ".w1", ".w2", ".w3")):
            return {name: part.cpu() for name, part in make(*shape).items()}
        spread = embedding if module.endswith("embed_tokens") else 0.02
        return {"weight": (torch.randn(shape) * spread if len(shape) == 2 else torch.ones(shape)).bfloat16().cpu()}

    shards: dict[str, Parts] = {}
    for name, outline in outlines.items():
        layer = name.removesuffix(".weight")
        block = layer.split(".")[2] if ".layers." in layer else ""
        parts = parts_of(layer.removeprefix(f"model.layers.{block}."), outline.shape)
        shards.setdefault(block, {}).update({f"{layer}.{part}": one for part, one in parts.items()})
    folder.mkdir(parents=True)
    homes: dict[str, str] = {}
    for number, tensors in enumerate(shards.values(), 1):
        file = f"model-{number:05}-of-{len(shards):05}.safetensors"
        save_file(tensors, folder / file, {"format": "pt"})
        homes |= dict.fromkeys(tensors, file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": homes}))
    settings = config.to_dict() | {"dtype": "bfloat16"} | ({"quantization_config": entry} if entry else {})
    (folder / "config.json").write_text(json.dumps(settings))
    return folder
