"""Packed layers for PyTorch, and models of transformers that use them.

print(sievemm.torch.sparsify(model))          # swaps the pruned layers in place
model.save_pretrained(folder)                 # writes a packed checkpoint
model = sievemm.torch.from_pretrained(folder)
"""

from importlib.util import find_spec

from .calibration import perplexity, token_windows
from .checkpoints.pretrained import from_pretrained
from .compression import CompressionReport, compress
from .convert import densify, sparsify
from .experts.layer import Experts
from .experts.mixture import ClampedSwiglu
from .linear import Linear
from .lora import merge_lora
from .parallel import ColumnParallelLinear, RowParallelLinear, parallelize
from .pruning import prune
from .report import LayerReport, Report

__all__ = [
    "ClampedSwiglu",
    "ColumnParallelLinear",
    "CompressionReport",
    "Experts",
    "LayerReport",
    "Linear",
    "Report",
    "RowParallelLinear",
    "compress",
    "densify",
    "from_pretrained",
    "merge_lora",
    "parallelize",
    "perplexity",
    "prune",
    "sparsify",
    "token_windows",
]

if find_spec("transformers"):
    from .checkpoints import extensions  # noqa: F401  (it joins transformers)
