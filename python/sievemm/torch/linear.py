"""The layer."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling

from .._arrays import PYTORCH
from .._dtypes import dtype_name
from ..errors import InputError
from ..matrix import Matrix, row_scale
from ..quantized import Quantized, WeightFormat
from ..weight import Layout
from . import operators, state
from .coded import Coded, Weights, stacked
from .dense import Dense, InputRounding
from .frozen import Frozen, as_parameter, checked
from .layers import bias_of, is_conv1d, shape_of, weights_of
from .packed import Handle, Packed
from .siblings import Siblings, traced_part
from .weight_view import WeightView


class Linear(Frozen, nn.Linear):
    """An nn.Linear whose weights are packed and frozen. Gradients flow to the input and the bias.

    `from_dense` and `from_weight` make one. The constructor makes one without weights, for `load_state_dict`.

    Attributes:
        weight: a read-only view that has no memory, and is expanded for each operator that reads it. Assigning a
            tensor packs that.
        transposed: whether the state_dict has the matrix as [in, out], since it stands for a Conv1D.
    """

    _is_tied = False  # another layer has the same weight

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: torch.device | str | int | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        nn.Module.__init__(self)  # nn.Linear's would allocate the dense weight
        self.in_features, self.out_features = in_features, out_features
        self.transposed = False
        self._like = checked(torch.empty(0, device=device, dtype=dtype))  # has the layer's device and float type
        self._packed: Packed | None = None
        self._handle: Handle | None = None
        self._part = 0
        self._siblings: Siblings | None = None
        self.register_parameter("bias", nn.Parameter(self._like.new_zeros(out_features)) if bias else None)

    @classmethod
    def from_dense(cls, layer: nn.Module, *, layout: Layout = "auto") -> Self:
        """Packs an nn.Linear or a Conv1D of transformers, whatever its sparsity. Both then have the same bias."""
        weights = weights_of(layer)
        self = cls.in_place_of(layer, weights.device, weights.float_dtype)
        self._hold(Packed(weights, layout=layout, dtype=self._like.dtype))
        return self.train(layer.training)

    @classmethod
    def from_weight(
        cls,
        weight: Tensor | Matrix | Quantized,
        bias: Tensor | None = None,
        *,
        weight_scale: Tensor | float | None = None,
        input_scale: Tensor | float | None = None,
        input_rounding: InputRounding | None = None,
        layout: Layout = "auto",
    ) -> Self:
        """Packs a weight [out, in] on its device. A `Quantized` brings its scales, and leaves the input as it is.

        Args:
            weight_scale: what int8 or fp8 weights are multiplied by: one number, or one for each output.
            input_scale: what the input of such a layer is divided by before it is rounded to the weights' type.
                Without it, each token is scaled by its largest magnitude.
            input_rounding: "none" leaves the input as it is, and "tensor" scales all tokens by their largest magnitude.
        """
        weights: Weights
        if isinstance(weight, Quantized):
            has_more = weight_scale is not None or input_scale is not None or input_rounding not in (None, "none")
            if len(weight.shape) != 2 or has_more:
                raise InputError(
                    f"The weight is {weight!r}, but a layer takes one such matrix, without further scales or rounding."
                )
            weights = Coded.given(weight)
        else:
            values = weight.to_dense(like=torch.empty(0)) if isinstance(weight, Matrix) else weight
            if weight_scale is None and (scale := row_scale(weight)) is not None:
                weight_scale = PYTORCH.adopt(scale)
            weights = Dense.of(values, weight_scale, input_scale, input_rounding)
        self = cls._with_bias(weights.shape, bias, weights.device, weights.float_dtype)
        self._hold(Packed(weights, layout=layout, dtype=self._like.dtype))
        return self

    @classmethod
    def in_place_of(cls, layer: nn.Module, device: torch.device, dtype: torch.dtype | None) -> Self:
        """Has the sizes and the bias of a dense layer, but no weights yet."""
        self = cls._with_bias(shape_of(layer), bias_of(layer), device, dtype)
        self.transposed = is_conv1d(layer)
        return self

    @classmethod
    def _with_bias(
        cls, shape: Sequence[int], bias: Tensor | None, device: torch.device, dtype: torch.dtype | None
    ) -> Self:
        if bias is None:
            return cls(shape[1], shape[0], False, device, dtype)
        if bias.shape != (shape[0],):
            raise InputError(f"The bias is {tuple(bias.shape)}, but the weight has {shape[0]} rows. Give one for each.")
        self = cls(shape[1], shape[0], False, device, dtype or bias.dtype)
        self.bias = as_parameter(bias)
        return self

    def forward(self, input: Tensor) -> Tensor:
        if is_dynamo_compiling() and self._handle is not None:
            return self._traced(self._handle, input)
        # A module's attributes are slow to read, and its parameters slower.
        packed, siblings, parameters = self._packed or self._require_packed(), self._siblings, self._parameters
        bias = parameters["bias"] if "bias" in parameters else self.bias  # noqa: SIM401
        if siblings is None:
            return operators.product(packed, input, bias)
        y = siblings.part(packed, self._part, input)
        return y if bias is None else y + bias.to(y.dtype)

    def _traced(self, handle: Handle, x: Tensor) -> Tensor:
        bias = self.bias
        if len(handle.sizes) == 1:
            return operators.product(handle, x, bias)
        y: Tensor = traced_part(operators.product(handle, x, None), x, handle.tensor, handle.sizes, self._part)
        return y if bias is None else y + bias.to(y.dtype)

    @property
    def weight(self) -> Tensor:  # type: ignore[override]
        packed, part, dtype = self._packed, self._part, self._like.dtype
        shape = self.out_features, self.in_features
        if packed is None:
            return torch.empty(shape, dtype=dtype, device="meta")
        if torch.compiler.is_compiling():
            return operators.unpack(packed.tensor, part, *shape, dtype)  # type: ignore[no-any-return]
        outline = torch.empty(shape, dtype=dtype, device="meta")

        def expand() -> Tensor:
            return operators.unpack(packed.tensor, part, *shape, dtype)  # type: ignore[no-any-return]

        return WeightView(outline, packed.device, expand, None if self._is_tied else self._scale)

    def _scale(self, factor: Callable[[Tensor], Tensor]) -> Tensor:
        self._repack(self.unpack().times(factor))
        return self.weight

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weight":
            self._load(Dense.of(value.clone() if isinstance(value, WeightView) else value), assign=True)
        else:
            super().__setattr__(name, value)

    @property
    def layout(self) -> Layout:
        return self._require_packed().weight.layout

    @property
    def nbytes(self) -> int:
        """The memory of its weights. Layers that run as one product count theirs by their rows."""
        packed = self._require_packed()
        return packed.weight.nbytes * self.out_features // max(packed.rows, 1)

    @property
    def weight_format(self) -> WeightFormat | None:
        """None unless it multiplies by codes, with an input that is not rounded."""
        return self._require_packed().weight.format

    def unpack(self) -> Weights:
        """A new copy: `values` [out, in], and for 8-bit values their scales and `input_rounding`.

        With any other scales than one for each row, `values` is a `Quantized`.
        """
        return self._require_packed().unpack(self._part)

    def extra_repr(self) -> str:
        packed = f", {dtype_name(self._packed.dtype)}, layout={self.layout}" if self._packed else ""
        codes = f", weight_format={self.weight_format}" if self._packed and self.weight_format else ""
        return super().extra_repr() + packed + codes

    def reset_parameters(self) -> None:
        raise InputError("A packed layer can't be initialised at random. Assign to its weight, or load a state_dict.")

    def _require_packed(self) -> Packed:
        if self._packed is None:
            raise InputError("The layer has no weights. Load a state_dict, or make it with Linear.from_dense().")
        return self._packed

    def _hold(self, packed: Packed | None, part: int = 0, siblings: Siblings | None = None) -> None:
        self._packed, self._part, self._siblings = packed, part, siblings
        vars(self)["_handle"] = None if packed is None else packed.handle  # not as a submodule

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self._hold(self._packed, self._part, self._siblings)  # unpickled weights have a new handle

    def _load(self, weights: Weights, assign: bool) -> None:
        """With `assign` the layer takes the device and type of the weights, and otherwise they take the layer's."""
        if weights.shape != (self.out_features, self.in_features):
            expected = self.out_features, self.in_features
            raise InputError(f"The weight is {weights.shape}, but the layer's is {expected}.")
        like = self._like
        if assign:
            like = torch.empty(0, device=weights.device, dtype=weights.float_dtype or like.dtype)
        self._hold(None if like.is_meta else Packed(weights.to(like.device, like.dtype), dtype=like.dtype))
        self._like = like

    def _repack(self, weights: Weights) -> None:
        """For weights with the zeros of the present ones, so that the layout which was asked for still fits."""
        self._hold(Packed(weights, (), *self._require_packed().options, self._like.dtype))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        like = checked(fn(self._like))
        if like.is_meta:
            self._hold(None)
        elif self._packed is not None:
            self._hold(self._packed.to(like.device, like.dtype), self._part, self._siblings)
        self._like = like
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        return self

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        if self._packed is not None:
            tensors = state.stored_tensors(self.unpack(), self.transposed)
            destination.update({prefix + name: tensor for name, tensor in tensors.items()})
        super()._save_to_state_dict(destination, prefix, keep_vars)

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        own = {name: state_dict[prefix + name] for name in state.KEYS if prefix + name in state_dict}
        rest = {key: value for key, value in state_dict.items() if key.removeprefix(prefix) not in own}
        super()._load_from_state_dict(rest, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs)
        if "weight" not in own and "compressed" not in own:
            missing_keys.append(prefix + "weight")
            return
        try:
            is_quantised = self._packed is not None and self._packed.is_quantised
            rounding = self._require_packed().input_rounding if is_quantised else "token"
            weights = state.read_tensors(own, self.transposed, rounding)
            self._load(weights, assign=local_metadata.get("assign_to_params_buffers", False))
        except InputError as error:
            error_msgs.append(f"{prefix}weight: {error}")


class JoinedLayers(Siblings):
    """Siblings that are packed together again after load_state_dict has given each its own weights."""

    def __init__(self, parent: nn.Module, names: Sequence[str], keeps_input: bool) -> None:
        super().__init__(parent, names, keeps_input)
        self._hooks.append(parent.register_load_state_dict_post_hook(self._rejoin))

    def hand_out(self, packed: Packed, layers: Sequence[Linear]) -> None:
        for part, layer in enumerate(layers):
            layer._hold(packed, part, self)

    def _rejoin(self, parent: nn.Module, incompatible_keys: Any) -> None:
        children = [getattr(parent, name, None) for name in self.names]
        layers = [child for child in children if type(child) is Linear and child._packed is not None]
        if len(layers) < len(children) or all(layer._siblings is self for layer in layers):
            return
        parts = [layer.unpack() for layer in layers]
        if all(part.stacks_on(parts[0]) for part in parts):
            sizes, options = [layer.out_features for layer in layers], layers[0]._require_packed().options
            self.hand_out(Packed(stacked(parts), sizes, *options, layers[0]._like.dtype), layers)


def rejoin(model: nn.Module) -> None:
    """After layers that ran as one product have each got new weights."""
    for parent in model.modules():
        for siblings in vars(parent).get("_sievemm_siblings", ()):
            siblings._rejoin(parent, None)
