"""Reads the checkpoint through sievemm's own reader, and shows it to vLLM's model as if it were of plain floats."""

import hashlib
import re
import time
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from torch import Tensor
from vllm.config import set_current_vllm_config
from vllm.logger import init_logger
from vllm.model_executor.model_loader import DefaultModelLoader, register_model_loader
from vllm.model_executor.model_loader.weight_utils import download_weights_from_hf

from ..errors import InputError
from ..torch.stored import Checkpoint
from ..torch.warm_up import WarmUp
from .fallback import Fallback
from .gating import DoneActivation, is_plain_gated_mlp
from .method import PackedMethod
from .stand_in import StandIn, StoredMatrix, stored_tensors

_LOG = init_logger("vllm.sievemm")
_OF_AN_EXPERT = re.compile(r"(^|\.)experts\.")


@cache
def register_loader() -> None:
    register_model_loader("auto")(SievemmLoader)


class SievemmLoader(DefaultModelLoader):  # type: ignore[misc]
    """For a model without sievemm's layers, it is vLLM's default loader."""

    def load_model(self, vllm_config: Any, model_config: Any, prefix: str = "") -> Any:
        self._vllm_config = vllm_config
        return super().load_model(vllm_config, model_config, prefix)

    def load_weights(self, model: Any, model_config: Any) -> None:
        if not (methods := _methods_of(model)):
            super().load_weights(model, model_config)
            return
        config = self._vllm_config
        # A LoRA adds to the gates and ups before the activation.
        mlps = [module for module in model.modules() if config.lora_config is None and is_plain_gated_mlp(module)]
        for mlp in mlps:
            mlp.gate_up_proj.quant_method.may_gate = True
        warm_up = WarmUp(config.scheduler_config.max_num_batched_tokens)
        for method in methods:
            method.warm_up = warm_up
        self.enable_weights_track = True  # vLLM would not miss a tensor of a quantised model
        with set_current_vllm_config(config), warm_up:
            super().load_weights(model, model_config)
        for mlp in mlps:
            if any(packed.gated for packed in getattr(mlp.gate_up_proj.quant_method, "products", ())):
                mlp.act_fn = DoneActivation()
        _report(methods)
        # The graph depends on the weights, and the key of vLLM's compile cache knows only their folder.
        outcomes = repr([(one.outcome, [packed.rows for packed in one.products]) for one in methods])
        config.additional_config[f"sievemm {type(model).__name__}"] = hashlib.sha256(outcomes.encode()).hexdigest()

    def get_all_weights(self, model_config: Any, model: Any) -> Iterator[tuple[str, Tensor]]:
        if not (methods := _methods_of(model)):
            yield from super().get_all_weights(model_config, model)
            return
        if getattr(model, "secondary_weights", ()):
            raise InputError(f"{type(model).__name__} loads from several checkpoints, and sievemm reads only one.")
        self.counter_before_loading_weights = time.perf_counter()  # for vLLM's log
        yield from _as_floats(self._open(model_config, model), methods[0].fallback)

    def _open(self, model_config: Any, model: Any) -> Checkpoint:
        name, revision = model_config.model, model_config.revision
        _, files, *_ = self._prepare_weights(
            name, None, revision, True, getattr(model, "allow_patterns_overrides", None)
        )
        if not Path(name).is_dir():  # the files that say how it is quantised
            download_weights_from_hf(name, self.load_config.download_dir, ["*.json"], revision)
        return Checkpoint(sorted(files))


def _methods_of(model: Any) -> list[PackedMethod]:
    methods = (getattr(module, "quant_method", None) for module in model.modules())
    return [method for method in methods if isinstance(method, PackedMethod)]


def _as_floats(checkpoint: Checkpoint, fallback: Fallback) -> Iterator[tuple[str, Tensor]]:
    """All but quantised experts, which vLLM's own method takes as they are stored."""
    reader, of_the_cache = checkpoint.reader, fallback.cache_scale_mapper()
    weights = {name for name in checkpoint.names if name.endswith(".weight") or reader.is_quantized(name)}
    scales = {scale for name in weights for scale in reader.scale_tensors(name)}
    for name in checkpoint.names:
        if name in scales and of_the_cache.apply_list([name]) == [name]:
            continue
        if name in weights and fallback.has_experts and _OF_AN_EXPERT.search(name):
            if not (tensors := stored_tensors(checkpoint, name)):
                raise InputError(
                    f"vLLM has no method for {name} as it is stored. Serve the output of `sievemm unpack`."
                )
            yield from tensors.items()
        elif name in weights and len((outline := checkpoint.outline(name)).shape) == 2:
            yield name, StandIn(StoredMatrix(checkpoint, name, outline.shape), outline)
        else:
            yield name, checkpoint.read(name)


def _report(methods: list[PackedMethod]) -> None:
    for outcome, count in Counter(method.outcome for method in methods if method.outcome).most_common():
        _LOG.info("sievemm: %d linear layers: %s", count, outcome)
    if unrounded := sum(method.leaves_input_unrounded for method in methods):
        _LOG.info("sievemm: %d of them leave their input unrounded, which is more accurate", unrounded)
