"""A checkpoint's tensors, as PyTorch's."""

import json
import re
from pathlib import Path

from safetensors import safe_open
from torch import Tensor
from transformers.modeling_utils import load_state_dict

from .. import _core
from .._arrays import PYTORCH, borrow
from ..errors import InputError
from .origin import Quantised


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
            self._reader = _core.CheckpointReader(self.folder)
        else:  # such as pytorch_model.bin, of which only tensors are unpickled
            tensors = {name: tensor for file in files for name, tensor in load_state_dict(file).items()}
            borrowed = {name: borrow(tensor, name) for name, tensor in tensors.items() if isinstance(tensor, Tensor)}
            self._reader = _core.CheckpointReader(self.folder, borrowed, metadata)
        self.names = self._reader.names()
        self.quantization = json.loads(self._reader.quantization() or "null")

    @property
    def is_plain(self) -> bool:
        """Whether the files hold each tensor itself, so that others can read it there."""
        return self._stored_names == set(self.names)

    def quantised(self, name: str, layer: str) -> Quantised | None:
        """`layer` is the model's name for it, by which the config may go. It is empty unless that is a linear one."""
        rounding = self._reader.input_rounding(name, layer) if layer else None
        if (scales := self._reader.scales(name)) is None:
            return None
        weight_scale, input_scale = (None if one is None else PYTORCH.adopt(one) for one in scales)
        assert weight_scale is not None
        rounding = rounding or self._reader.input_rounding(name, "")
        return Quantised(
            PYTORCH.dtype(self._reader.read(name).dtype),
            weight_scale,
            input_scale if rounding == "fixed" else None,
            rounding,
            self._reader.is_transposed(name),
            tuple(self._reader.scale_tensors(name)),
        )

    def read(self, name: str) -> Tensor:
        """The stored values, expanded."""
        stored = self._reader.read(name)
        values: Tensor = PYTORCH.adopt(stored.to_dense() if isinstance(stored, _core.Matrix) else stored)
        return values

    def shape(self, name: str) -> tuple[int, ...]:
        stored = self._reader.read(name)
        return (stored.rows, stored.columns) if isinstance(stored, _core.Matrix) else stored.shape

    def density(self, name: str) -> float:
        """Of a matrix in a sparse form; 1 for any other tensor."""
        stored = self._reader.read(name)
        if not isinstance(stored, _core.Matrix) or stored.form == "dense":
            return 1
        return stored.parts()["compressed"].shape[0] / max(stored.rows * stored.columns, 1)
