"""Whether sievemm serves a layer of experts.

That is settled as the layer is made, since vLLM's own methods pad its sizes and name its parameters in their own ways.
"""

import re
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from torch import Tensor
from torch.nn import functional
from vllm.model_executor.layers.fused_moe.routed_experts import RoutedExperts

from ..errors import InputError
from ..torch.checkpoints.stored import Checkpoint
from ..torch.choice import MIN_SPARSITY
from ..torch.coded import Coded, Weights
from ..torch.dense import Dense
from ..torch.experts.mixture import Activation, ClampedSwiglu, NamedActivation
from .stand_in import StandIn, StoredMatrix

OF_AN_EXPERT = re.compile(r"(^|\.)experts\.")
# While a model is being made, the loader has this say why its checkpoint's experts would not gain, or nothing.
WHY_NO_GAIN: ContextVar[Callable[[], str]] = ContextVar("why_no_gain")

_SAMPLES = 7  # a prime, so that they do not all fall on one layer of the experts
_NAMED: dict[str, NamedActivation] = {"silu": "silu", "gelu": "gelu", "gelu_tanh": "gelu-tanh"}


def why_not_served(layer: Any) -> str:
    moe = layer.moe_config
    parallel = moe.moe_parallel_config
    if moe.is_lora_enabled:
        return "a LoRA comes between their products"
    if parallel.enable_eplb:
        return "--enable-eplb moves their weights"
    if parallel.use_all2all_kernels and not parallel.use_ag_rs_all2all_kernels:
        return f"--all2all-backend {parallel.all2all_backend} brings its own kernels"
    if moe.moe_backend != "auto":
        return f"--moe-backend {moe.moe_backend} was asked for"
    if layer.expert_map_manager.num_fused_shared_experts or getattr(moe, "require_partial_expert_execution", False):
        return "vLLM adds to them or replaces some"
    if layer.apply_router_weight_on_input and moe.experts_per_token != 1:
        return "several shares multiply each input"
    # gpt-oss has a loader of its own, but copies its stacks past that.
    usual = ["forward_modular", *["weight_loader"] * (layer.activation.value != "swigluoai")]
    if any(getattr(type(layer), name) is not getattr(RoutedExperts, name) for name in usual):
        return f"{type(layer).__name__} loads or runs them in its own way"
    if activation_of(layer) is None:
        return f"sievemm lacks their activation, {layer.activation.value}"
    return WHY_NO_GAIN.get(lambda: "another loader reads them")()


def activation_of(layer: Any) -> Activation | None:
    """What vLLM's apply_moe_activation computes."""
    name, limit = layer.activation.value, layer.swiglu_limit
    if limit is None:
        unlimited: dict[str, Activation] = {
            "swigluoai": ClampedSwiglu(),
            "swiglustep": _step_swiglu,
            "relu2_no_mul": _squared_relu,
        }
        return unlimited.get(name) or _NAMED.get(name.removesuffix("_no_mul"))
    alpha, beta = 1.0 if layer.swiglu_alpha is None else layer.swiglu_alpha, layer.swiglu_beta or 0.0
    return {"silu": ClampedSwiglu(limit, 1.0, 0.0), "swigluoai_uninterleave": ClampedSwiglu(limit, alpha, beta)}.get(
        name
    )


def _step_swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return functional.silu(gate).clamp(max=7) * up.clamp(-7, 7)


def _squared_relu(up: Tensor) -> Tensor:
    return up.relu().square()


def why_no_gain(checkpoint: Checkpoint) -> str:
    """By a sample from all over the model. If any gains, all are packed: those that don't, in the dense layout."""
    reader = checkpoint.reader
    names = [
        name
        for name in checkpoint.names
        if reader.is_stack(name) or (OF_AN_EXPERT.search(name) and name.endswith(".weight"))
    ]
    reason = "the checkpoint has none under a name that sievemm knows"
    for name in dict.fromkeys(names[(len(names) - 1) * i // (_SAMPLES - 1)] for i in range(_SAMPLES) if names):
        try:
            if not (reason := _why_no_gain(StandIn.of(checkpoint, name).matrix)):
                break
        except InputError as error:  # vLLM may read what sievemm refuses
            return str(error)
    return reason


def _why_no_gain(stored: StoredMatrix) -> str:
    """With an input of 8 bits too, vLLM's kernels for 8 bits are as fast as any."""
    if stored.is_expanded or len(stored.shape) < 2:
        weights: Weights = Dense(stored.values)
    else:
        weights = stored.weights() if len(stored.shape) == 2 else stored.expert(0)
    has_4_bits = isinstance(weights, Coded) and weights.values.format not in ("int8", "e4m3")
    if (
        has_4_bits
        or (weights.is_quantised and stored.stored_rounding() == "none")
        or weights.sparsity() >= MIN_SPARSITY
    ):
        return ""
    return "they are not pruned" + ", and round their input to 8 bits" * weights.is_quantised
