"""A checkpoint's tensors, as PyTorch's."""

import json
import math
import re
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import torch
from safetensors import safe_open
from torch import Tensor
from transformers.modeling_utils import load_state_dict

from ... import _core
from ..._arrays import PYTORCH, borrow
from ...errors import InputError
from .calibrated import Calibrated, code_type, expanded, is_rounded, require_stored_scales
from .origin import Quantised
from .stored_codes import MappedCodes


class Checkpoint:
    """The files that transformers has chosen, through the one reader that the command uses too."""

    def __init__(self, files: list[str] | None) -> None:
        if not files:
            raise InputError("sievemm loads a checkpoint from its files. For a model in memory, call sparsify().")
        self.folder = Path(files[0]).parent
        self._stored_names: set[str] = set()
        metadata: dict[str, str] = {}
        for file in (one for one in files if one.endswith(".safetensors")):
            with safe_open(file, "pt") as shard:
                self._stored_names.update(shard.keys())
                metadata |= shard.metadata() or {}
        if all(re.fullmatch(r"model(-\d+-of-\d+)?\.safetensors", Path(one).name) for one in files):
            self.reader = _core.CheckpointReader(self.folder)
        else:  # such as pytorch_model.bin, of which only tensors are unpickled
            tensors = {name: tensor for file in files for name, tensor in load_state_dict(file).items()}
            borrowed = {name: borrow(tensor, name) for name, tensor in tensors.items() if isinstance(tensor, Tensor)}
            self.reader = _core.CheckpointReader(self.folder, borrowed, metadata)
        self.names = self.reader.names()
        self.quantization = json.loads(self.reader.quantization() or "null")
        self._as_if_compressed: dict[torch.dtype, _core.CheckpointReader] = {}
        try:
            require_stored_scales(self.quantization or {})
        except InputError as error:
            raise InputError(f"{self.folder} can't be loaded: {error}") from None

    @property
    def is_plain(self) -> bool:
        """Whether the files hold each tensor itself, so that others can read it there."""
        return self._stored_names == set(self.names)

    def quantised(self, name: str, layer: str) -> Quantised | None:
        """`layer` is the model's name for it, by which the config may go. It is empty unless that is a linear one."""
        return _quantised(self.reader, name, layer)

    def coded(self, name: str) -> MappedCodes | None:
        """For a weight that reads with its scales."""
        if not self.reader.is_quantized(name):
            return None
        return MappedCodes(self.reader, name, tuple(self.reader.scale_tensors(name)))

    def skips_rounding(self, name: str, layer: str, quantised: Quantised | None) -> bool:
        """Whether the config has the layer's input rounded in a way that sievemm does not follow."""
        reader = self._compressed_to(quantised.dtype) if quantised and quantised.calibrated else self.reader
        return reader.input_rounding(name, layer) == "skipped"

    @cached_property
    def calibrated_names(self) -> set[str]:
        """The float tensors that have a scale beside them, and a config that gives it a meaning."""
        scaled = {name.removesuffix("_scale") for name in self.names if name.endswith("_scale")} & {*self.names}
        floats = ("f16", "bf16", "f32", "f64")
        return {name for name in scaled if self.quantization and self.reader.read(name).dtype in floats}

    def calibrated(self, name: str, layer: str) -> Quantised | None:
        """As `quantised`, for one of the `calibrated_names`."""
        names = layer, name.removesuffix(".weight")
        if any(one in names for one in self.quantization.get("ignore") or ()):
            return None
        refusal = f"{self.folder}: {name!r} can't be loaded"
        try:
            dtype, bits = code_type(self.quantization, names)
        except InputError as error:
            raise InputError(f"{refusal}: {error}") from None
        quantised = _quantised(self._compressed_to(dtype), name, layer)
        assert quantised is not None
        floats, scale = self.read(name), self.read(f"{name}_scale")
        if floats.isnan().any():
            raise InputError(f"{refusal}: it holds NaN, but only numbers can be rounded. Calibrate the model again.")
        if is_rounded(self.quantization):
            if quantised.codes_of(floats) is None:
                raise InputError(
                    f"{refusal}: the quantization_status is {self.quantization['quantization_status']!r}, but its "
                    "floats are not codes times its weight_scale. If they are yet to be rounded, set that to 'frozen'."
                )
            scale = scale.float()  # a 16-bit quotient could miss the code that they have
        scale = scale.flatten() if quantised.is_transposed else scale.reshape(-1, 1)
        return replace(quantised, calibrated=Calibrated(self.reader.read(name), scale, dtype, bits))

    def _compressed_to(self, dtype: torch.dtype) -> _core.CheckpointReader:
        """The reader explains only 8-bit layers. Blank codes in place of the floats get the same rules and refusals."""
        if dtype not in self._as_if_compressed:
            shapes = {name: self.shape(name) for name in self.calibrated_names}
            blank = torch.empty(max(map(math.prod, shapes.values())), dtype=dtype, device="cpu")
            tensors = {name: borrow(blank[: math.prod(shape)].view(shape), name) for name, shape in shapes.items()}
            for name in shapes:
                tensors |= self.reader.scale_tensors(name)
            self._as_if_compressed[dtype] = _core.CheckpointReader(self.folder, tensors, {})
        return self._as_if_compressed[dtype]

    def read(self, name: str) -> Tensor:
        """The stored values, expanded. Of a `coded` weight they are the real ones."""
        return expanded(self.reader.real_values(name) if self.reader.is_quantized(name) else self.reader.read(name))

    def real(self, name: str, quantised: Quantised | None) -> Tensor:
        """As `read`, with the scale of 8-bit values applied too."""
        if quantised and not self.reader.is_quantized(name):
            return quantised.real(self.codes(name, quantised))
        return self.read(name)

    def codes(self, name: str, quantised: Quantised) -> Tensor:
        if self.reader.is_quantized(name) and (parts := _core.codes_and_scales(self.matrix(name))):
            codes: Tensor = PYTORCH.adopt(parts[0])
            return codes
        return self.read(name) if quantised.calibrated is None else quantised.calibrated.codes()

    def matrix(self, name: str) -> _core.Matrix:
        return self.reader.read_matrix(name)

    def shape(self, name: str) -> tuple[int, ...]:
        return tuple(self.reader.real_shape(name))

    def outline(self, name: str) -> Tensor:
        """What `real` gives, on the meta device."""
        if self.reader.is_quantized(name):
            return torch.empty(self.shape(name), dtype=torch.float32, device="meta")
        stored = self.reader.read(name)
        shape = (stored.rows, stored.columns) if isinstance(stored, _core.Matrix) else stored.shape
        is_scaled = f"{name}_scale" in self.reader.scale_tensors(name)
        return torch.empty(shape, dtype=torch.float32 if is_scaled else PYTORCH.dtype(stored.dtype), device="meta")

    def density(self, name: str) -> float:
        """Of a matrix in a sparse form; 1 for any other tensor."""
        stored = self.reader.read(name)
        if not isinstance(stored, _core.Matrix) or stored.form == "dense":
            return 1
        return stored.parts()["compressed"].shape[0] / max(stored.rows * stored.columns, 1)


def _quantised(reader: _core.CheckpointReader, name: str, layer: str) -> Quantised | None:
    if not (layer or reader.is_quantized(name) or reader.scales(name)):
        return None
    rounding = reader.input_rounding(name, layer)
    rounding = "none" if rounding == "skipped" else rounding
    if reader.is_quantized(name):
        parts = None if rounding == "none" else _core.codes_and_scales(reader.read_matrix(name))
        stored = parts and (parts[0].dtype, parts[1])
    else:
        scales = reader.scales(name)
        stored = scales and (reader.read(name).dtype, scales[0])
    if stored is None:
        return None
    input_scale = reader.input_scale(name) if rounding == "fixed" else None
    return Quantised(
        PYTORCH.dtype(stored[0]),
        PYTORCH.adopt(stored[1]).flatten(),
        None if input_scale is None else PYTORCH.adopt(input_scale),
        rounding,
        reader.is_transposed(name),
        tuple(reader.scale_tensors(name)),
    )
