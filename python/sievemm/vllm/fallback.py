"""The methods that vLLM itself has for a checkpoint's weights, were they not packed."""

import copy
from collections import Counter
from typing import Any

from torch import nn
from vllm.config import get_current_vllm_config
from vllm.model_executor.layers.quantization import get_quantization_config
from vllm.model_executor.layers.quantization.base_config import QuantizationConfig

_COMPRESSED_TENSORS = "compressed-tensors"
_NARROWER_METHODS = ("modelopt_fp4", "gpt_oss_mxfp4")  # each claims some checkpoints of another quant_method


class Fallback:
    """vLLM's config is made only if a layer needs it, since sievemm reads some variants that vLLM refuses."""

    def __init__(self, entry: dict[str, Any]) -> None:
        """`entry` is the source's quantization_config, or empty."""
        self._entry = {key: value for key, value in entry.items() if key != "sparsity_config"}  # the loader undoes it
        self._method = entry.get("quant_method", "modelopt") if entry else None  # only its entry may lack the key
        self.kv_cache_scheme = entry.get("kv_cache_scheme")
        if self._method == _COMPRESSED_TENSORS and not (entry.get("config_groups") or self.kv_cache_scheme):
            self._method = None
        self.may_scale_cache = bool(self.kv_cache_scheme) or self._method not in (
            None,
            _COMPRESSED_TENSORS,
            "gptq",
            "awq",
        )
        self.has_experts = False  # whether it has a method of its own for any
        self.declined_experts: Counter[str] = Counter()  # the layers that sievemm left to vLLM, by the reason
        self._config: Any = None
        # What vLLM tells a config of its model.
        self.hf_config: Any = None
        self.renamings: list[Any] = []
        self.packed_modules_mapping: dict[str, list[str]] = {}

    def method_for(self, layer: nn.Module, prefix: str) -> Any:
        """None if the checkpoint is of floats."""
        return None if self._method is None else self.config().get_quant_method(layer, prefix)

    def cache_scale_mapper(self) -> Any:
        """It renames the scales of the key-value cache, and no other tensor."""
        return (self.config() if self.may_scale_cache else QuantizationConfig).get_cache_scale_mapper()

    def config(self) -> Any:
        if self._config is None:
            entry = copy.deepcopy(self._entry) | {"quant_method": self._method}
            if self._method == _COMPRESSED_TENSORS:  # for scales of the cache that go by head
                model = get_current_vllm_config().model_config.model_arch_config
                entry.update(
                    total_num_heads=model.total_num_attention_heads, total_num_kv_heads=model.total_num_kv_heads
                )
            claims = (
                get_quantization_config(name).override_quantization_method(entry, None, hf_config=self.hf_config)
                for name in _NARROWER_METHODS
            )
            self._config = get_quantization_config(next(filter(None, claims), self._method)).from_config(entry)
            for renaming in self.renamings:
                self._config.apply_vllm_mapper(renaming)
        self._config.packed_modules_mapping = self.packed_modules_mapping
        return self._config
