"""What a model's parts are for: its heads, the routers of its experts, and experts that share one parameter."""

from dataclasses import dataclass, replace

from torch import Tensor, nn

from .. import _core


def heads(model: nn.Module) -> set[nn.Module]:
    """The modules of transformers' models that lie outside their body."""
    found: set[nn.Module] = set()
    for module in model.modules():
        if hasattr(module, "base_model_prefix") and hasattr(module, "get_output_embeddings"):
            body = module._modules.get(str(module.base_model_prefix), module)
            found |= set(module.modules()) - {module, *(body.modules() if body is not None else ())}
            found.add(module.get_output_embeddings())  # type: ignore[operator]
    return found


def routers(model: nn.Module) -> set[nn.Module]:
    """The modules that decide which experts run, and how much each counts."""
    found: set[nn.Module] = set()
    for parent in model.modules():
        for name, child in parent.named_children():
            is_gate = name.endswith(("gate", "gating")) and "experts" in parent._modules
            if is_gate or "router" in (name + type(child).__name__).lower():
                found.update(child.modules())
    return found


@dataclass(frozen=True)
class ExpertStack:
    """One layer of all the experts of a mixture, in one parameter of `owner`."""

    name: str
    owner: nn.Module
    parameter: nn.Parameter
    experts: int
    is_transposed: bool

    def matrices(self) -> Tensor:
        """A view [experts, out, in]."""
        stack = self.parameter.detach().view(self.experts, -1, self.parameter.shape[-1])
        return stack.mT if self.is_transposed else stack


def expert_stacks(model: nn.Module) -> list[ExpertStack]:
    stated: list[ExpertStack] = []
    unstated: list[ExpertStack] = []
    for path, owner in model.named_modules():
        if "expert" not in (path.rpartition(".")[2] + type(owner).__name__).lower():
            continue
        for attribute, parameter in owner.named_parameters(recurse=False):
            name = f"{path}.{attribute}".lstrip(".").removesuffix(".weight")
            if parameter.ndim == 2 and hasattr(owner, "moe_num_experts"):  # DBRX lays its experts end to end
                stated.append(ExpertStack(name, owner, parameter, vars(owner)["moe_num_experts"], attribute == "w2"))
            elif parameter.ndim == 3 and min(parameter.shape[1:]) > 1 and "bias" not in attribute:
                stack = ExpertStack(name, owner, parameter, len(parameter), getattr(owner, "is_transposed", False))
                (stated if hasattr(owner, "is_transposed") else unstated).append(stack)
    is_transposed = bool(unstated) and _are_transposed(model, unstated)
    return stated + [replace(stack, is_transposed=is_transposed) for stack in unstated]


def _are_transposed(model: nn.Module, stacks: list[ExpertStack]) -> bool:
    """Most of transformers' experts say so themselves. For the rest, the shapes tell, as they do in a checkpoint."""
    configs = [vars(module).get("config") for module in model.modules()]
    return _core.are_transposed(
        {stack.name: list(stack.parameter.shape) for stack in stacks},
        {getattr(config, "model_type", "") for config in configs},
        {size for config in configs if isinstance(size := getattr(config, "hidden_size", None), int)},
    )
