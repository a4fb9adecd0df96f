"""Finds the modules of a loaded model that must round their input, though they are not packed."""

from torch import nn

from ...errors import InputError
from ..input_hook import InputHook
from ..layers import is_linear
from ..roles import expert_stacks, routers
from .origin import Quantised

_REMEDY = "Quantise the model again, with that layer among those to ignore."


def hook_layers(model: nn.Module, parameters: dict[str, dict[str, Quantised]]) -> tuple[str, ...]:
    """Each parameter comes with the stored weights that it is made of. Returns those of stacked experts.

    A stack's products happen inside its module, where no hook reaches their inputs.
    """
    stacks, gates = {stack.name for stack in expert_stacks(model)}, routers(model)
    unrounded: list[str] = []
    for key, sources in parameters.items():
        path, _, attribute = key.rpartition(".")
        module = model.get_submodule(path)
        names = [name.removesuffix(".weight") for name, one in sources.items() if one.input_rounding != "none"]
        if not names or isinstance(module, nn.Embedding):  # it takes indices
            continue
        if key.removesuffix(".weight") in stacks:
            unrounded += names
            continue
        is_bare_router = module in gates and not module._modules  # its first step is the product
        if attribute != "weight" or not (is_linear(module) or is_bare_router):
            raise InputError(
                f"The input of {names[0]} is to be rounded, but it loads into a {type(module).__name__}, and sievemm "
                f"rounds only for linear layers and routers. {_REMEDY}"
            )
        if len({_way_of(one) for one in sources.values()}) > 1:
            raise InputError(
                f"{' and '.join(sources)} round their input in different ways, but they are joined into {key}, which "
                f"has one input. {_REMEDY}"
            )
        module.register_forward_pre_hook(InputHook(sources), with_kwargs=True)
    return tuple(dict.fromkeys(unrounded))


def _way_of(weight: Quantised) -> tuple[object, ...]:
    return weight.dtype, weight.input_rounding, None if weight.input_scale is None else float(weight.input_scale)
