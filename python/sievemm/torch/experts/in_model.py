"""Packed experts in place of a module of transformers.

Such a module follows transformers' interface for the implementations of experts. It says how its stacks are arranged,
and has its activation in a method, so no architecture needs to be known here.
"""

import copy
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..dense import FLOATS
from ..layers import has_replaced_forward
from .activations import recognised
from .adapters import join_peft
from .layer import Experts, are_a_pair

_INTERFACE = "transformers.integrations.moe"
_KNOWN_FEATURES = {"has_gate", "has_bias"}
_USUAL_TOP = 8


class ModelExperts(Experts):
    """Has the names, the arrangement and the biases of the module that it stands for."""

    gate_up_proj = up_proj = Experts.gate_up
    down_proj = Experts.down

    def __init__(self, dense: Any, device: torch.device) -> None:
        """It has no weights yet."""
        names, shell = stack_names(dense), _without_tensors(dense)
        vars(self).update(names=names, is_transposed=dense.is_transposed, is_concatenated=dense.is_concatenated)
        down = matrices_of(dense, names[1])
        activation = recognised(_OwnActivation(shell), dense.has_gate, down.shape[2])
        super().__init__(*down.shape, activation=activation, is_gated=dense.has_gate, device=device, dtype=down.dtype)
        for name in names if dense.has_bias else ():
            setattr(self, f"{name}_bias", getattr(dense, f"{name}_bias"))
        vars(self)["_shell"] = shell  # not as a submodule
        join_peft()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        join_peft()

    def forward(self, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
        return super().forward(hidden_states, top_k_index, top_k_weights)

    def dense_module(self) -> nn.Module:
        """One of the class that it stands for, with the real values of its weights."""
        module = _without_tensors(vars(self)["_shell"])
        for name in self.names:
            values = getattr(self, name).clone(memory_format=torch.contiguous_format)
            module.register_parameter(name, nn.Parameter(values, not self._is_meant_frozen))
            if (bias := getattr(self, f"{name}_bias")) is not None:
                module.register_parameter(f"{name}_bias", bias)
        return module


class _OwnActivation:
    """A module's, as a function of gate and up."""

    def __init__(self, module: Any) -> None:
        self._module = module

    def __call__(self, *operands: Tensor) -> Any:
        module = self._module
        if not module.has_gate:
            return module.act_fn(*operands)
        return module._apply_gate(torch.stack(operands, -2 if module.is_concatenated else -1).flatten(-2))

    def __repr__(self) -> str:
        return f"that of {type(self._module).__name__}"


def _without_tensors(module: nn.Module) -> nn.Module:
    """A shallow copy that has no parameters or hooks of its own."""
    shell = copy.copy(module)
    nn.Module.__init__(shell)
    shell._modules.update(module._modules)
    for name in ("forward", "_old_forward", "_hf_hook"):  # accelerate's
        vars(shell).pop(name, None)
    return shell.train(module.training)


def stack_names(module: Any) -> tuple[str, str]:
    return "gate_up_proj" if module.has_gate else "up_proj", "down_proj"


def matrices_of(module: Any, name: str) -> Tensor:
    """A view [experts, out, in] of a dense module's stack."""
    stack: Tensor = getattr(module, name).detach()
    return stack.mT if module.is_transposed else stack


def why_unfit_experts(module: Any, holders: Mapping[int, Sequence[str]]) -> str:
    """What keeps the owner of stacks dense whatever their sparsity is. `holders` are those of `holders_of_weights`."""
    kind, interface = type(module).__name__, sys.modules.get(_INTERFACE)
    is_decorated = interface is not None and getattr(type(module).forward, "__globals__", None) is vars(interface)
    if interface is None or not is_decorated or has_replaced_forward(module):
        return f"{kind} has a forward of its own, outside transformers' interface for experts"
    chosen = interface.ALL_EXPERTS_FUNCTIONS.get(implementation := module.config._experts_implementation)
    if chosen is not None and not getattr(chosen, "__module__", "").startswith("transformers."):
        return f"its experts_implementation is {implementation!r}, which may compute something else"
    if others := {name for name, has in vars(module).items() if name.startswith("has_") and has} - _KNOWN_FEATURES:
        return f"it has a {min(others).removeprefix('has_')}"
    if getattr(module, "_is_expert_parallel", False):
        return "transformers shares it out over several processes"
    names = stack_names(module)
    expected = {*names, *(f"{name}_bias" for name in names if module.has_bias)}
    if extra := {name for name, _ in (*module.named_parameters(), *module.named_buffers())} ^ expected:
        return f"it {'lacks' if min(extra) in expected else 'also holds'} {min(extra)}"
    if any(part._forward_hooks or part._forward_pre_hooks for part in module.modules() if part is not module):
        return "its activation has a hook"
    return _why_unfit_stacks(module, holders)


def _why_unfit_stacks(module: Any, holders: Mapping[int, Sequence[str]]) -> str:
    stacks = [getattr(module, name) for name in stack_names(module)]
    for stack in stacks:
        if type(stack) is not nn.Parameter:
            return f"its weight is a {type(stack).__name__}"
        if len(holders[id(stack)]) > 1:
            return f"{holders[id(stack)][0]} and {holders[id(stack)][1]} share a stack"
        if stack.dtype not in FLOATS or stack.dtype != stacks[0].dtype:
            return f"{stack.dtype} has no product" + f" beside {stacks[0].dtype}" * (stack.dtype in FLOATS)
    gate_up, down = (tuple(matrices_of(module, name).shape) for name in stack_names(module))
    fits = are_a_pair(gate_up, down) and gate_up[1] == down[2] * (1 + module.has_gate)
    if not fits or down[0] != module.num_experts:
        return f"stacks of {gate_up} and {down} are not {module.num_experts} experts of one size"
    return ""


def top_of(parent: nn.Module) -> int:
    """How many experts a token goes to, as a mixture or its router states it. Only estimates and the warm-up ask."""
    places = (place for module in parent.modules() for place in (module, vars(module).get("config")))
    stated = (getattr(place, name, None) for place in places for name in ("num_experts_per_tok", "top_k"))
    return next((top for top in stated if isinstance(top, int)), _USUAL_TOP)
