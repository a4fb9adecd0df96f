"""Reads the checkpoint through sievemm's own reader, and shows it to vLLM's model as if it were of plain floats."""

import hashlib
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from torch import Tensor
from vllm.config import set_current_vllm_config
from vllm.logger import init_logger
from vllm.model_executor.model_loader import DefaultModelLoader, register_model_loader
from vllm.model_executor.model_loader.weight_utils import download_weights_from_hf

from ..errors import InputError
from ..torch.checkpoints.stored import Checkpoint
from ..torch.warm_up import WarmUp
from .expert_choice import OF_AN_EXPERT, WHY_NO_GAIN, why_no_gain
from .experts import ExpertsMethod
from .fallback import Fallback
from .gating import DoneActivation, is_plain_gated_mlp
from .method import PackedMethod
from .stand_in import StandIn, stored_tensors

_LOG = init_logger("vllm.sievemm")
_Method = TypeVar("_Method")


@cache
def register_loader() -> None:
    register_model_loader("auto")(SievemmLoader)


class SievemmLoader(DefaultModelLoader):  # type: ignore[misc]
    """For a model without sievemm's layers, it is vLLM's default loader."""

    def load_model(self, vllm_config: Any, model_config: Any, prefix: str = "") -> Any:
        self._vllm_config = vllm_config
        before = WHY_NO_GAIN.set(cache(lambda: why_no_gain(self._open(model_config, None))))
        try:
            return super().load_model(vllm_config, model_config, prefix)
        finally:
            WHY_NO_GAIN.reset(before)

    def load_weights(self, model: Any, model_config: Any) -> None:
        if not (methods := _methods_of(model, PackedMethod)):
            super().load_weights(model, model_config)
            return
        config = self._vllm_config
        # A LoRA adds to the gates and ups before the activation.
        mlps = [module for module in model.modules() if config.lora_config is None and is_plain_gated_mlp(module)]
        for mlp in mlps:
            mlp.gate_up_proj.quant_method.may_gate = True
        warm_up = WarmUp(config.scheduler_config.max_num_batched_tokens)
        experts = _methods_of(model, ExpertsMethod)
        every: list[PackedMethod | ExpertsMethod] = [*methods, *experts]
        for method in every:
            method.warm_up = warm_up
        self.enable_weights_track = True  # vLLM would not miss a tensor of a quantised model
        with set_current_vllm_config(config), warm_up, _as_if_packed(model_config, bool(experts)):
            super().load_weights(model, model_config)
        for mlp in mlps:
            if any(packed.gated for packed in getattr(mlp.gate_up_proj.quant_method, "products", ())):
                mlp.act_fn = DoneActivation()
        _report(methods, experts)
        # The graph depends on the weights, and the key of vLLM's compile cache knows only their folder.
        outcomes = repr(
            [(one.outcome, [packed.rows for packed in one.products]) for one in methods]
            + [(one.outcome, []) for one in experts]
        )
        config.additional_config[f"sievemm {type(model).__name__}"] = hashlib.sha256(outcomes.encode()).hexdigest()

    def track_weights_loading(self, model: Any, loaded_weights: set[str] | None, **options: Any) -> None:
        """Shared experts may be loaded under one name, and looked for under another."""
        if loaded_weights is not None:
            named = list(model.named_parameters(remove_duplicate=False))
            loaded = {id(parameter) for name, parameter in named if name in loaded_weights}
            loaded_weights |= {name for name, parameter in named if id(parameter) in loaded}
        super().track_weights_loading(model, loaded_weights, **options)

    def get_all_weights(self, model_config: Any, model: Any) -> Iterator[tuple[str, Tensor]]:
        if not (methods := _methods_of(model, PackedMethod)):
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


def _methods_of(model: Any, kind: type[_Method]) -> list[_Method]:
    methods = (getattr(module, "quant_method", None) for module in model.modules())
    return [method for method in methods if isinstance(method, kind)]


@contextmanager
def _as_if_packed(model_config: Any, has_experts: bool) -> Iterator[None]:
    """gpt-oss asks the config how its experts are stored, and must not expect the tensors of that format."""
    entry = getattr(model_config.hf_config, "quantization_config", None) or {}
    stated = {"quant_method": entry["quant_method"]} if has_experts and "quant_method" in entry else {}
    entry |= dict.fromkeys(stated, "sievemm")
    try:
        yield
    finally:
        entry |= stated


def _as_floats(checkpoint: Checkpoint, fallback: Fallback) -> Iterator[tuple[str, Tensor]]:
    """All but quantised experts that vLLM's own method is to take, as they are stored."""
    reader, of_the_cache = checkpoint.reader, fallback.cache_scale_mapper()
    weights = {name for name in checkpoint.names if name.endswith(".weight") or reader.is_quantized(name)}
    scales = {scale for name in weights for scale in reader.scale_tensors(name)}
    for name in checkpoint.names:
        if name in scales and of_the_cache.apply_list([name]) == [name]:
            continue
        if name in weights and fallback.has_experts and OF_AN_EXPERT.search(name):
            if not (tensors := stored_tensors(checkpoint, name)):
                raise InputError(
                    f"vLLM has no method for {name} as it is stored, and sievemm leaves it to vLLM: "
                    f"{min(fallback.declined_experts)}. Serve the output of `sievemm unpack`."
                )
            yield from tensors.items()
        elif reader.is_stack(name) and not fallback.declined_experts:
            yield name, StandIn.of(checkpoint, name)
        elif name in weights and not reader.is_stack(name) and (stand_in := StandIn.of(checkpoint, name)).ndim == 2:
            yield name, stand_in
        else:
            yield name, checkpoint.read(name)


def _report(methods: list[PackedMethod], experts: list[ExpertsMethod]) -> None:
    for outcome, count in Counter(method.outcome for method in methods if method.outcome).most_common():
        _LOG.info("sievemm: %d linear layers: %s", count, outcome)
    if unrounded := sum(method.leaves_input_unrounded for method in methods):
        _LOG.info("sievemm: %d of them leave their input unrounded, which is more accurate", unrounded)
    for outcome, count in Counter(method.outcome for method in experts if method.outcome).most_common():
        _LOG.info("sievemm: %d layers of experts: %s", count, outcome)
    for reason, count in methods[0].fallback.declined_experts.most_common():
        _LOG.info("sievemm: %d layers of experts: vLLM's own method: %s", count, reason)
