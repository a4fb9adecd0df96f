"""PEFT adapts experts by their parameters. Packed ones have none, so it would drop that part of a LoRA."""

import functools
import warnings
from typing import Any

from torch import nn

from ..layers import densify_experts


@functools.cache
def join_peft() -> None:
    """From now on, the experts that an adapter names become dense just before PEFT looks for them."""
    try:
        from peft.tuners.tuners_utils import BaseTuner
    except ImportError:
        return
    if (original := getattr(BaseTuner, "_inject_parameters", None)) is None:  # then it adapts no parameters
        return

    @functools.wraps(original)
    def inject(tuner: Any, peft_config: Any, model: nn.Module, *rest: Any, **options: Any) -> Any:
        endings = tuple(f".{target}" for target in peft_config.target_parameters)
        if paths := densify_experts(model, lambda key: f".{key}".endswith(endings)):
            warnings.warn(
                f"The adapter is for experts too, so {len(paths)} layers of them, such as {paths[0]}, are dense again. "
                "To keep them packed, name only other layers in target_modules.",
                stacklevel=2,
            )
        return original(tuner, peft_config, model, *rest, **options)

    BaseTuner._inject_parameters = inject  # type: ignore[method-assign,assignment]
