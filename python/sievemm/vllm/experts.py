"""A layer of experts of vLLM, after its router. Each stack is packed as soon as all of it has come."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling
from vllm.model_executor.layers.fused_moe.fused_moe_method_base import FusedMoEMethodBase

from ..errors import InputError
from ..torch.coded import Weights, coded_stack
from ..torch.dense import Dense, interleaved
from ..torch.experts.operators import mix
from ..torch.experts.packed import PackedExperts
from ..torch.packed import Packed
from ..torch.warm_up import WarmUp
from .expert_choice import activation_of
from .expert_shards import StackShards
from .fallback import Fallback
from .method import PACKED_ALREADY, in_words
from .stand_in import TAKES_COPY

_GATE_UP, _DOWN = "w13", "w2"  # vLLM's names


class ExpertsMethod(FusedMoEMethodBase):  # type: ignore[misc]
    """Each layer has its own. vLLM runs the router and the shared experts, and adds up the ranks' results."""

    def __init__(self, layer: Any, fallback: Fallback) -> None:
        super().__init__(layer.moe_config)
        self.fallback = fallback
        self._has_halves = self.moe.is_act_and_mul and layer.activation.value != "swigluoai"  # whose rows alternate
        self._shards: dict[str, StackShards] = {}
        self._stacks: dict[str, Packed] = {}
        self._gave_up_codes = False
        self.packed: PackedExperts | None = None
        self.outcome = ""  # in words for the log, once the layer is loaded
        self.warm_up: WarmUp | None = None  # the loader sets it

    def create_weights(
        self,
        layer: Any,
        num_experts: int,
        hidden_size: int,
        intermediate_size_per_partition: int,
        params_dtype: torch.dtype,
        **attributes: Any,
    ) -> None:
        inner, self._dtype = intermediate_size_per_partition, params_dtype
        shapes = {_GATE_UP: (inner * (1 + self.moe.is_act_and_mul), hidden_size), _DOWN: (hidden_size, inner)}
        for name, (rows, columns) in shapes.items():
            shape = num_experts, rows, columns
            self._shards[name] = StackShards(shape, is_down=name == _DOWN)
            weight = nn.Parameter(torch.empty((), dtype=params_dtype).expand(shape), False)  # has no memory
            layer.register_parameter(f"{name}_weight", weight)
            self._set_loaders(layer, name)
            self._device = weight.device
            if self.moe.has_bias:
                bias = nn.Parameter(torch.full(shape[:2], torch.nan, dtype=params_dtype), False)  # until it is loaded
                vars(bias).update(attributes)
                layer.register_parameter(f"{name}_bias", bias)

    def _set_loaders(self, layer: Any, name: str) -> None:
        def weight_loader(param: Tensor, loaded_weight: Tensor, *args: Any, **kwargs: Any) -> Any:
            with self._loading(layer, name) as shards:
                return shards.load(layer, loaded_weight, *args, **kwargs)

        vars(weight_loader)["supports_moe_loading"] = True
        loaders = {"weight_loader": weight_loader, TAKES_COPY: partial(self._copy, layer, name)}
        vars(getattr(layer, f"{name}_weight")).update(loaders)

    def _copy(self, layer: Any, name: str, loaded: Tensor) -> None:
        with self._loading(layer, name) as shards:
            shards.copy(loaded)

    @contextmanager
    def _loading(self, layer: Any, name: str) -> Iterator[StackShards]:
        try:
            yield (shards := self._shards[name])
            if name in self._stacks and shards.is_touched:  # the experts of other ranks may still come
                raise InputError(PACKED_ALREADY)
            if shards.is_complete:
                self._shards[name] = shards.emptied()
                self._finish(layer, name, list(shards.experts()))
        except InputError as error:
            raise InputError(f"sievemm can't serve {layer.layer_name}: {error}") from None

    def _finish(self, layer: Any, name: str, experts: Sequence[Sequence[Weights]]) -> None:
        stack = coded_stack(experts, self._device, self._dtype) or self._floats(
            experts, getattr(layer, f"{name}_weight").shape
        )
        stack = stack.interleaved_halves() if name == _GATE_UP and self._has_halves else stack
        self._stacks[name] = Packed(stack, dtype=self._dtype)
        setattr(layer, f"{name}_weight", self._stacks[name].tensor)
        self._set_loaders(layer, name)
        if len(self._stacks) < 2:
            return
        activation = activation_of(layer)
        assert activation is not None
        self.packed = PackedExperts(self._stacks[_GATE_UP], self._stacks[_DOWN], activation)
        self.outcome = " and ".join(dict.fromkeys(in_words(self._stacks[one]) for one in (_GATE_UP, _DOWN)))
        self.outcome += ", expanded since they are not all quantised in one way" * self._gave_up_codes
        if self.warm_up is not None:
            self.warm_up.add_experts(self.packed, self.moe.experts_per_token)

    def _floats(self, experts: Sequence[Sequence[Weights]], shape: Sequence[int]) -> Dense:
        stack = torch.empty(shape, dtype=self._dtype, device=self._device)
        for matrix, layers in zip(stack, experts, strict=True):
            for rows, layer in zip(matrix.split([one.shape[0] for one in layers]), layers, strict=True):
                rows.copy_(layer.dequantised(self._dtype))
                self._gave_up_codes |= layer.is_quantised
        return Dense(stack)

    def process_weights_after_loading(self, layer: Any) -> None:
        are_held = all(getattr(layer, f"{name}_weight") is stack.tensor for name, stack in self._stacks.items())
        lacks_bias = self.moe.has_bias and (layer.w13_bias.isnan().any() or layer.w2_bias.isnan().any())
        if self.packed is None or not are_held or lacks_bias:
            raise InputError(
                f"sievemm can't serve {layer.layer_name}: the checkpoint lacks some of its experts, or they were "
                "replaced. Check that the checkpoint is whole and of this model."
            )
        layer.handle = self.packed.handle
        bias = layer.w13_bias.detach() if self.moe.has_bias else None
        layer.register_buffer(
            "gate_up_bias", interleaved(bias, 1) if bias is not None and self._has_halves else bias, False
        )
        # The router gives -1 for a token of padding, which as an index finds the last entry.
        local_ids = None if layer.expert_map is None else nn.functional.pad(layer.expert_map, (0, 1), value=-1)
        layer.register_buffer("local_ids", None if local_ids is None else local_ids.to(self._device), False)

    def get_fused_moe_quant_config(self, layer: Any) -> None:
        """Only vLLM's own kernels read one."""

    def maybe_make_prepare_finalize(self, *args: Any, **kwargs: Any) -> None:
        """Without one, vLLM gathers the tokens of all ranks itself."""

    def apply(self, layer: Any, x: Tensor, topk_weights: Tensor, topk_ids: Tensor, **shared: Any) -> Tensor:
        assert self.packed is not None
        if layer.apply_router_weight_on_input:
            x, topk_weights = x * topk_weights.to(x.dtype), torch.ones_like(topk_weights)
        ids = topk_ids if layer.local_ids is None else layer.local_ids[topk_ids]
        biases = layer.gate_up_bias, layer.w2_bias if self.moe.has_bias else None
        return mix(layer.handle if is_dynamo_compiling() else self.packed, x, ids, topk_weights, biases)
