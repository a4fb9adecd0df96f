"""A linear layer of vLLM. It is packed as soon as its last shard has come, or else handed to vLLM's own method."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling
from vllm.model_executor.layers.linear import (
    WEIGHT_LOADER_V2_SUPPORTED,
    LinearMethodBase,
    RowParallelLinear,
    UnquantizedLinearMethod,
)

from .._dtypes import dtype_name
from ..errors import InputError
from ..layouts import estimate
from ..torch.choice import MIN_SPARSITY, Choice
from ..torch.coded import Coded, Weights, stacked, to_pack
from ..torch.operators import fusable_product, product
from ..torch.packed import Packed
from ..torch.warm_up import WarmUp
from .fallback import Fallback
from .shards import AXES, Shard, shards_of

PACKED_ALREADY = "its weights are packed already, and can't be loaded again. Restart vLLM."


class PackedMethod(LinearMethodBase):  # type: ignore[misc]
    """Each layer has its own. It holds one product, or several if its shards differ in how they are quantised."""

    def __init__(self, fallback: Fallback) -> None:
        self.fallback = fallback
        self._shards: dict[int, Shard] = {}
        self.products: list[Packed] = []
        self.outcome = ""  # in words for the log, once the layer is loaded
        self.leaves_input_unrounded = False  # though the checkpoint rounds it
        # The loader sets these.
        self.may_gate = False
        self.warm_up: WarmUp | None = None

    def create_weights(
        self,
        layer: Any,
        input_size_per_partition: int,
        output_partition_sizes: list[int],
        input_size: int,
        output_size: int,
        params_dtype: torch.dtype,
        **attributes: Any,
    ) -> None:
        self._sizes = input_size_per_partition, output_partition_sizes, input_size, output_size, params_dtype
        self._shape, self._dtype = (sum(output_partition_sizes), input_size_per_partition), params_dtype
        layer.weight = nn.Parameter(torch.empty((), dtype=params_dtype).expand(self._shape), False)  # has no memory
        self._device = layer.weight.device

        def weight_loader(parameter: Tensor, loaded_weight: Tensor, *args: Any, **kwargs: Any) -> None:
            self._load(layer, loaded_weight, *args, **kwargs)

        vars(layer.weight).update(AXES, weight_loader=weight_loader)

    def _load(self, layer: Any, loaded: Tensor, *args: Any, **kwargs: Any) -> None:
        try:
            if self.outcome:
                raise InputError(PACKED_ALREADY)
            self._shards |= {shard.top: shard for shard in shards_of(layer, self._shape, loaded, *args, **kwargs)}
            if sum(shard.weights.shape[0] for shard in self._shards.values()) == self._shape[0]:
                shards, self._shards = [self._shards[top] for top in sorted(self._shards)], {}
                self._finish(layer, shards)
        except InputError as error:
            raise InputError(f"sievemm can't serve {layer.prefix}: {error}") from None

    def _finish(self, layer: Any, shards: Sequence[Shard]) -> None:
        parts = _joined([self._on_device(shard.weights) for shard in shards])
        roundings = {shard.source.stored_rounding() if shard.source else "none" for shard in shards}
        if not any(part.is_quantised for part in parts):
            (floats,) = parts
            if floats.sparsity() < MIN_SPARSITY or Choice().judge(floats, self._dtype)[0]:
                self._hand_over(layer, UnquantizedLinearMethod())
                layer.weight.data.copy_(floats.values)
                return
        elif "none" not in roundings and all(map(self._is_dense_in_8_bits, parts)) and self._hand_back(layer, shards):
            return
        self.leaves_input_unrounded = "skipped" in roundings and any(part.is_quantised for part in parts)
        self._pack(layer, parts)

    def _on_device(self, weights: Weights) -> Weights:
        if weights.is_quantised:
            return to_pack(weights, self._device, self._dtype, "auto")
        return weights.to(self._device, self._dtype)

    def _is_dense_in_8_bits(self, weights: Weights) -> bool:
        """With an input of 8 bits too, vLLM's kernels are then as fast as any."""
        if isinstance(weights, Coded) and weights.values.format not in ("int8", "e4m3"):
            return False
        return weights.sparsity() < MIN_SPARSITY or estimate(weights.values, device=self._device).layouts == ("dense",)

    def _hand_back(self, layer: Any, shards: Sequence[Shard]) -> bool:
        """Loads the checkpoint's own tensors into vLLM's method for them, if it has one."""
        sources = {shard.source: shard.place for shard in shards if shard.source}
        stored = {source: source.stored_tensors() for source in sources}
        try:
            method = self.fallback.method_for(layer, layer.prefix) if all(stored.values()) else None
        except NotImplementedError:
            return False
        if method is None or isinstance(method, UnquantizedLinearMethod):
            return False
        self._hand_over(layer, method)
        for source, place in sources.items():
            parts = {name.rpartition(".")[2]: tensor for name, tensor in stored[source].items()}
            for name, parameter in layer.named_parameters(recurse=False):
                if name in parts:
                    place(parameter, parts[name])
                elif name != "bias":
                    raise InputError(f"vLLM's method for it needs a {name} beside {source.name}, and there is none.")
        return True

    def _hand_over(self, layer: Any, method: Any) -> None:
        kind = type(method).__name__
        loader = getattr(layer, "weight_loader_v2", None) if kind in WEIGHT_LOADER_V2_SUPPORTED else None
        del layer.weight
        with self._device:
            method.create_weights(layer, *self._sizes, weight_loader=loader or layer.weight_loader)
        layer.update_param_tp_status()
        layer.quant_method, self.outcome = method, f"vLLM's {kind}"

    def _pack(self, layer: Any, parts: Sequence[Weights]) -> None:
        gated = self.may_gate and len(parts) == 1
        for part in parts:
            self.products.append(Packed(part.interleaved_halves() if gated else part, dtype=self._dtype, gated=gated))
            if self.warm_up is not None:
                self.warm_up.add(self.products[-1], self._dtype)
        vars(self.products[0].tensor)["weight_loader"] = layer.weight.weight_loader  # which refuses from now on
        layer.weight = self.products[0].tensor  # LoRA looks there for the layer's device
        self.outcome = " and ".join(map(in_words, self.products))

    def process_weights_after_loading(self, layer: Any) -> None:
        if not self.products or layer.weight is not self.products[0].tensor:
            raise InputError(
                f"sievemm can't serve {layer.prefix}: the checkpoint lacks some of its weights, or they were replaced. "
                "Check that the checkpoint is whole and of this model."
            )
        layer.handles = nn.ModuleList(packed.handle for packed in self.products)

    def apply(self, layer: Any, x: Tensor, bias: Tensor | None = None) -> Tensor:
        if is_dynamo_compiling():
            # A norm's kernel can round its own output. Attention and a gated product can't, so sievemm's kernel does.
            multiply = product if isinstance(layer, RowParallelLinear) else fusable_product
            products = [partial(multiply, handle) for handle in layer.handles]
        else:
            products = [partial(product, packed) for packed in self.products]
        if len(products) == 1:
            return products[0](x, bias)
        y = torch.cat([one(x, None) for one in products], -1)
        return y if bias is None else y + bias


def _joined(shards: Sequence[Weights]) -> list[Weights]:
    """Neighbours become one matrix where they can."""
    groups: list[list[Weights]] = []
    for shard in shards:
        if groups and shard.stacks_on(groups[-1][0]):
            groups[-1].append(shard)
        else:
            groups.append([shard])
    return [stacked(group) for group in groups]


def in_words(packed: Packed) -> str:
    words = f"{packed.weight.format or dtype_name(packed.dtype)} in the layout {packed.weight.layout}"
    return words + ", gated" * packed.gated + f", input rounded ({packed.input_rounding})" * packed.rounds_input
