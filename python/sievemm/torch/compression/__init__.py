"""`compress`: prunes and quantises a model so that it stays close to the original."""

from .pipeline import compress
from .report import CompressionReport

__all__ = ["CompressionReport", "compress"]
