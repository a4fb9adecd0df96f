"""Merges a LoRA into pruned weights."""

import warnings
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import InputError
from .choice import MIN_SPARSITY, holders_of_weights
from .coded import Coded, Weights
from .dense import Dense
from .input_hook import remove_input_hook
from .layers import is_linear
from .linear import Linear, rejoin

_ZEROS_OF_4_BITS = 0.4  # rounding alone leaves a tenth to a third of such weights at zero


def merge_lora(model: nn.Module) -> nn.Module:
    """The base model of a PeftModel, with `(W + BA) * mask` in each layer, still packed. It works in place.

    The mask is that of W's nonzeros. What the LoRA adds where W is zero is dropped, so measure the model again. A
    quantised layer becomes one of the model's float type, which holds the sum. If it was not pruned, it has no mask.
    """
    adapters: list[Any] = [one for one in model.modules() if hasattr(one, "lora_A") and hasattr(one, "base_layer")]
    if not adapters or not hasattr(model, "merge_and_unload"):
        raise InputError(
            f"merge_lora takes a model with a LoRA, and got a {type(model).__name__}. Pass what peft.get_peft_model or "
            "peft.PeftModel.from_pretrained returned."
        )
    if any(parameter.is_meta for parameter in model.parameters()):
        raise InputError("merge_lora can't change a model that is offloaded. Load it into memory, such as the CPU's.")
    holders = holders_of_weights(model)
    with torch.no_grad(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "All adapters are already merged|Model with `tie_word_embeddings=True`")
        for adapter in adapters:
            layer = adapter.get_base_layer()
            if len(holders.get(id(layer._parameters.get("weight")), ())) > 1:  # what is tied to it has no such LoRA
                layer.weight = nn.Parameter(layer.weight.clone(), layer.weight.requires_grad)
            if hasattr(adapter, "get_param"):  # stacked experts
                _merge_masked(adapter, adapter.get_param())
            elif isinstance(layer, Linear):
                _merge_packed(adapter, layer)
            elif is_linear(layer):
                _merge_masked(adapter, layer.weight)
            remove_input_hook(layer)
        merged: nn.Module = model.merge_and_unload()  # type: ignore[operator]
    rejoin(merged)
    return merged


def _merge_masked(adapter: Any, weight: Tensor) -> None:
    """PEFT adds the LoRA, since it knows the variants, such as DoRA."""
    pruned = weight == 0
    adapter.merge()
    weight.masked_fill_(pruned, 0)


def _merge_packed(adapter: Any, layer: Linear) -> None:
    weights = layer.unpack()
    weight = weights.dequantised(torch.float32).clone()
    dense = nn.Linear(layer.in_features, layer.out_features, device="meta")
    dense.weight, dense.bias = nn.Parameter(weight.t() if adapter.fan_in_fan_out else weight, False), layer.bias
    adapter.base_layer = dense
    try:
        _merge_masked(adapter, dense.weight) if _is_pruned(weights) else adapter.merge()
    finally:
        adapter.base_layer = layer
    merged = dense.weight.t() if adapter.fan_in_fan_out else dense.weight
    layer._repack(Dense(merged.detach().to(layer.weight.dtype)))


def _is_pruned(weights: Weights) -> bool:
    """Codes don't say whether a zero was pruned or only rounded, but the number of zeros does."""
    has_4_bits = isinstance(weights, Coded) and weights.values.format in ("int4", "mxfp4", "nvfp4")
    return not weights.is_quantised or weights.sparsity() >= (_ZEROS_OF_4_BITS if has_4_bits else MIN_SPARSITY)
