"""sievemm as a quantisation method of vLLM. Every vLLM imports this, so the rest waits until it is chosen."""

from typing import Any, Self

import torch
from vllm import envs
from vllm.config import get_current_vllm_config
from vllm.model_executor.layers.quantization.base_config import QuantizationConfig

from ..errors import InputError
from .fallback import Fallback

METHOD = "sievemm"


class SievemmConfig(QuantizationConfig):  # type: ignore[misc]
    """Takes the linear layers and the experts. The key-value cache stays with vLLM's own methods."""

    def __init__(self, source: dict[str, Any] | None = None) -> None:
        super().__init__()
        self._fallback = Fallback(source or {})
        self.kv_cache_scheme = self._fallback.kv_cache_scheme  # vLLM's attention reads it here
        _take_over_loading()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = state
        _take_over_loading()  # a worker gets its config as a pickle

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(config.get("quantization") if config.get("quant_method") == METHOD else config)

    @classmethod
    def override_quantization_method(
        cls, hf_quant_cfg: dict[str, Any], user_quant: str | None, hf_config: Any = None
    ) -> str | None:
        return METHOD if user_quant == METHOD else None

    def get_name(self) -> str:
        return METHOD

    def get_supported_act_dtypes(self) -> list[torch.dtype]:
        return [torch.bfloat16, torch.float16, torch.float32]

    @classmethod
    def get_min_capability(cls) -> int:
        return 80

    @staticmethod
    def get_config_filenames() -> list[str]:
        return []

    def maybe_update_config(self, model_name: str, hf_config: Any = None, revision: str | None = None) -> None:
        self._fallback.hf_config = hf_config

    def apply_vllm_mapper(self, hf_to_vllm_mapper: Any) -> None:
        self._fallback.renamings.append(hf_to_vllm_mapper)

    def get_cache_scale_mapper(self) -> Any:
        return self._fallback.cache_scale_mapper()

    def get_quant_method(self, layer: torch.nn.Module, prefix: str) -> Any:
        from vllm.model_executor.layers.attention_layer_base import AttentionLayerBase
        from vllm.model_executor.layers.fused_moe.routed_experts import RoutedExperts
        from vllm.model_executor.layers.linear import LinearBase
        from vllm.model_executor.layers.quantization.kv_cache import BaseKVCacheMethod
        from vllm.model_executor.layers.vocab_parallel_embedding import VocabParallelEmbedding

        from .expert_choice import why_not_served
        from .experts import ExpertsMethod
        from .method import PackedMethod

        _require_servable(get_current_vllm_config())
        fallback = self._fallback
        fallback.packed_modules_mapping = self.packed_modules_mapping
        if isinstance(layer, LinearBase):
            return PackedMethod(fallback)
        if isinstance(layer, VocabParallelEmbedding):  # the head too, so that both can be tied
            return None
        if isinstance(layer, AttentionLayerBase):
            if fallback.may_scale_cache:
                return fallback.method_for(layer, prefix)
            return None if layer.kv_cache_dtype == "fp8_e5m2" else BaseKVCacheMethod(self)  # that type has no scales
        if isinstance(layer, RoutedExperts):
            if not (reason := why_not_served(layer)):
                return ExpertsMethod(layer, fallback)
            fallback.declined_experts[reason] += 1
        if (method := fallback.method_for(layer, prefix)) is not None:
            layer.quant_config, fallback.has_experts = fallback.config(), True
        return method


def _take_over_loading() -> None:
    """A quantisation method can't name a loader, so the default's place is taken, and only once sievemm is chosen."""
    from .loader import register_loader

    register_loader()


def _require_servable(config: Any) -> None:
    load_format, offload = config.load_config.load_format, config.offload_config
    if load_format != "auto":
        raise InputError(
            f"sievemm reads the checkpoint itself, so it can't follow --load-format {load_format}. Drop it."
        )
    if offload.uva.cpu_offload_gb or offload.prefetch.offload_group_size:
        raise InputError("sievemm can't offload packed weights. Drop --cpu-offload-gb and --offload-group-size.")
    if envs.VLLM_BATCH_INVARIANT:
        raise InputError(
            "VLLM_BATCH_INVARIANT is set, but sievemm's last bits depend on the number of tokens. Unset it, or serve "
            "the output of `sievemm unpack` without sievemm."
        )
