"""Tiny models of many kinds, through every step, against plain transformers."""

import json
import subprocess
from pathlib import Path

import pytest
import sievemm
import torch
import transformers
from safetensors.torch import load_file
from sievemm.torch import Experts, from_pretrained, prune, sparsify
from torch.overrides import TorchFunctionMode
from transformers import AutoModel, AutoModelForCausalLM, AutoModelForMaskedLM, AutoModelForSeq2SeqLM

COMMAND = Path(sievemm.__file__).with_name("bin") / "sievemm"
TOKENS = torch.arange(3, 35).view(2, 16)
EXPERTS = 4
SIZES = {"vocab_size": 56, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
SIZES |= {"num_attention_heads": 2, "num_key_value_heads": 2, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
T5 = {"d_ff": 48, "d_kv": 16, "num_decoder_layers": 2, "decoder_start_token_id": 0}
BART = {"decoder_layers": 1, "decoder_attention_heads": 2, "encoder_ffn_dim": 48, "decoder_ffn_dim": 48}
LOCAL = {"num_local_experts": EXPERTS, "num_experts_per_tok": 2}
QWEN = {"num_experts": EXPERTS, "num_experts_per_tok": 2, "moe_intermediate_size": 24}
ROUTED = {"n_routed_experts": EXPERTS, "num_experts_per_tok": 2, "moe_intermediate_size": 24, "n_group": 1}
ROUTED |= {"topk_group": 1, "first_k_dense_replace": 1}
LATENT = {"kv_lora_rank": 16, "q_lora_rank": 16, "qk_rope_head_dim": 8, "qk_nope_head_dim": 8, "v_head_dim": 16}

DENSE = {
    "llama": {},
    "mistral": {},
    "qwen2": {},
    "qwen3": {"head_dim": 16},
    "gemma2": {"head_dim": 16},
    "phi": {},
    "phi3": {},
    "olmo2": {},
    "gpt2": {},
    "gpt_neox": {},
    "gpt_bigcode": {},
    "opt": {"ffn_dim": 48, "word_embed_proj_dim": 32},
    "bloom": {},
    "falcon": {"bias": True},
    "rwkv": {"rescale_every": 1},
    "mamba": {"state_size": 8, "time_step_rank": 8},
    "bert": {"auto": AutoModelForMaskedLM},
    "nomic_bert": {"auto": AutoModel, "head_dim": 16},
    "t5": {"auto": AutoModelForSeq2SeqLM} | T5,
    "bart": {"auto": AutoModelForSeq2SeqLM} | BART,
    "vit": {"auto": AutoModel, "image_size": 8, "patch_size": 4},
}
MIXTURES = {
    "mixtral": LOCAL,
    "qwen2_moe": QWEN | {"shared_expert_intermediate_size": 24},
    "qwen3_moe": QWEN,
    "olmoe": {"num_experts": EXPERTS, "num_experts_per_tok": 2},
    "phimoe": LOCAL,
    "deepseek_v3": ROUTED | LATENT,
    "glm4_moe": ROUTED | {"head_dim": 16},
    "ernie4_5_moe": {"moe_num_experts": EXPERTS, "moe_k": 2, "moe_intermediate_size": 24},
    "gpt_oss": LOCAL | {"head_dim": 16, "intermediate_size": 32},  # square, as the real one is
    "llama4_text": LOCAL | {"head_dim": 16, "intermediate_size_mlp": 48, "intermediate_size": 16},
    "granitemoe": LOCAL,
    "jetmoe": LOCAL | {"kv_channels": 16, "num_attention_heads": 4},
    "aria_text": {"moe_num_experts": EXPERTS, "moe_topk": 2},
    "dbrx": {
        "d_model": 32,
        "n_heads": 2,
        "attn_config": {"kv_n_heads": 2, "rope_theta": 1e4, "clip_qkv": 8.0},
        "ffn_config": {"moe_num_experts": EXPERTS, "moe_top_k": 2, "ffn_hidden_size": 48, "hidden_size": 32},
    },
    "switch_transformers": {"auto": AutoModelForSeq2SeqLM, "num_experts": EXPERTS}
    | {"num_sparse_encoder_layers": 1, "num_sparse_decoder_layers": 1}
    | T5,
}
OWN_EXPERTS = {"llama4_text", "jetmoe", "dbrx", "switch_transformers"}  # outside transformers' interface for them


def tiny(kind):
    options = SIZES | {"auto": AutoModelForCausalLM} | (DENSE | MIXTURES)[kind]
    if kind not in transformers.CONFIG_MAPPING:
        pytest.skip(f"this transformers has no {kind}")
    torch.manual_seed(0)
    model = options.pop("auto").from_config(transformers.AutoConfig.for_model(kind, **options)).eval()
    for parameter in model.parameters():  # some start at zero
        parameter.data += 0.05 * torch.randn_like(parameter)
    return model


@torch.no_grad()
def output(model):
    if model.main_input_name == "pixel_values":
        return model(torch.linspace(-1, 1, 2 * 3 * 8 * 8).view(2, 3, 8, 8))[0]
    return model(TOKENS, **{"decoder_input_ids": TOKENS} if model.config.is_encoder_decoder else {})[0]


def assert_same_output(model, expected):
    torch.testing.assert_close(output(model), expected, atol=2e-5 * expected.abs().max().item(), rtol=0)


def has_packed_experts(model):
    return any(isinstance(module, Experts) for module in model.modules())


def command(*arguments, folder):
    done = subprocess.run([COMMAND, *arguments, "--json"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr + done.stdout
    return json.loads(done.stdout)


class Products(TorchFunctionMode):
    """Collects the matrices [out, in] that a model multiplies by, as the products themselves take them."""

    def __init__(self, model):
        super().__init__()
        self.names = {one.untyped_storage().data_ptr(): name for name, one in model.named_parameters()}
        self.seen = []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        is_linear = func is torch.nn.functional.linear
        is_product = is_linear or func in (torch.matmul, torch.bmm, torch.Tensor.matmul, torch.Tensor.__matmul__)
        if is_product and (name := self.names.get(args[1].untyped_storage().data_ptr())):
            self.seen.append((name, args[1] if is_linear else args[1].mT))
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize("kind", DENSE | MIXTURES)
def test_a_model_is_pruned_packed_loaded_and_saved_as_transformers_has_it(kind, tmp_path):
    model = tiny(kind)
    load = type(model).from_pretrained
    model.save_pretrained(tmp_path / "whole")
    command("prune", "whole", "--pattern", "2:4", "--score", "magnitude", "-o", "pruned", folder=tmp_path)
    assert command("check", "pruned", folder=tmp_path)["ok"]
    command("pack", "pruned", "-o", "packed", folder=tmp_path)

    prune(model, pattern="2:4", score="magnitude")
    reference = load(tmp_path / "pruned")
    torch.testing.assert_close(model.state_dict(), reference.state_dict(), atol=0, rtol=0)
    expected = output(reference)
    assert sparsify(model, force=True).packed
    model.save_pretrained(tmp_path / "sparsified")
    from_pretrained(tmp_path / "packed", force=True).save_pretrained(tmp_path / "saved")
    assert_same_output(model, expected)
    for folder in ("pruned", "packed", "sparsified", "saved"):
        loaded, info = from_pretrained(tmp_path / folder, force=True, output_loading_info=True)
        assert loaded.hf_quantizer.report.packed and not any(info.values())
        assert_same_output(loaded, expected)
        assert has_packed_experts(loaded) == has_packed_experts(model) == (kind in MIXTURES.keys() - OWN_EXPERTS)
    assert_same_output(load(tmp_path / "packed"), expected)

    command("unpack", "saved", "-o", "unpacked", folder=tmp_path)
    before, after = (load_file(tmp_path / folder / "model.safetensors") for folder in ("pruned", "unpacked"))
    torch.testing.assert_close(after, before, atol=0, rtol=0)


@pytest.mark.parametrize("kind", MIXTURES)
@pytest.mark.parametrize("score", ["magnitude", "wanda"])
def test_experts_are_pruned_along_their_inputs_and_routers_are_not(kind, score):
    model = tiny(kind)
    model.config._experts_implementation = "eager"
    batch = {"input_ids": TOKENS} | ({"decoder_input_ids": TOKENS} if model.config.is_encoder_decoder else {})
    stacks = set(prune(model, pattern="2:4", score=score, calibration=[batch] if score == "wanda" else None))
    with Products(model) as products:
        output(model)
    routers = [matrix for _, matrix in products.seen if matrix.shape[-2] == EXPERTS]
    experts = [(name, matrix) for name, matrix in products.seen if "expert" in name or "put_linear" in name]
    assert experts and all(matrix.all() for matrix in routers)
    for name, matrix in experts:
        if matrix.shape[-2] not in (1, EXPERTS):
            assert ((matrix != 0).unflatten(-1, (-1, 4)).sum(-1) == 2).all(), name
    assert stacks <= {layer.name for layer in sparsify(model).layers}
