"""Lends a model's tensors to the device that does the work. The model keeps its own, and gets them back unchanged."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from ...errors import InputError
from ..calibration import Batch, arguments_of, evaluating

Substitutes: TypeAlias = Mapping[int, Callable[[], Tensor]]  # by the id of the parameter that each stands in for

GPU_MEMORY = 22e9  # what the work is sized for, so that it fits a card of 24 GB
_MAX_IDLE = 2e9
_LEFT_FREE = 6e9  # beside the blocks that stay on a GPU, for the cache and the activations


def device_for(model: nn.Module, device: torch.device | str | int | None) -> torch.device:
    """The one that was asked for; or else the model's GPU, any GPU, or the CPU."""
    if device is None:
        home = next(model.parameters()).device
        device = home if home.type == "cuda" or not torch.cuda.is_available() else "cuda"
    try:
        found = torch.device(device)
    except RuntimeError:
        found = torch.device("meta")
    if found.type == "cpu":
        return torch.device("cpu")
    if found.type != "cuda" or (found.index or 0) >= torch.cuda.device_count():
        gpus = "".join(f" or cuda:{index}" for index in range(torch.cuda.device_count()))
        raise InputError(f"The device is {device!r}, which PyTorch can't compress on here. Choose cpu{gpus}.")
    return torch.device("cuda", torch.cuda.current_device() if found.index is None else found.index)


def tensors_of(module: nn.Module) -> Iterator[Tensor]:
    return chain(module.parameters(), module.buffers())


def _version(tensor: Tensor) -> int:
    """Counts the changes in place."""
    return 0 if tensor.is_inference() else tensor._version


def lists_of_blocks(module: nn.Module) -> list[list[nn.Module]]:
    """The outermost lists of modules."""
    if isinstance(module, nn.ModuleList | nn.Sequential) and not any(type(one) is nn.ModuleList for one in module):
        return [list(module.children())]
    return [found for child in module.children() for found in lists_of_blocks(child)]


class Stage:
    def __init__(self, model: nn.Module, device: torch.device) -> None:
        if any(hasattr(module, "_hf_hook") for module in model.modules()):
            raise InputError(
                "The model is spread over devices or offloaded. Load it without a device_map: compress brings one "
                "block at a time to the GPU."
            )
        self.model, self.device = model, device
        self.blocks = list(dict.fromkeys(chain.from_iterable(lists_of_blocks(model))))
        self.dtypes = {id(tensor): tensor.dtype for tensor in tensors_of(model)}

    @property
    def memory(self) -> float:
        """What the work is sized for. It does not depend on what is free, since the result must not."""
        if self.device.type == "cuda":
            return min(GPU_MEMORY, 0.9 * torch.cuda.get_device_properties(self.device).total_memory)
        return min(GPU_MEMORY, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2)

    def dtype_of(self, tensor: Tensor, trains: bool) -> torch.dtype:
        """Gradients vanish in float16, and most CPUs are slow in 16 bits."""
        is_widened = tensor.dtype == torch.float16 and trains
        is_widened |= tensor.dtype in (torch.float16, torch.bfloat16) and self.device.type == "cpu"
        return torch.float32 if is_widened else tensor.dtype

    def arguments(self, batch: Batch, trains: bool) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return arguments_of(batch, lambda tensor: tensor.to(self.device, self.dtype_of(tensor, trains)))

    def run(self, batch: Batch, trains: bool = False) -> Any:
        args, kwargs = self.arguments(batch, trains)
        return self.model(*args, **kwargs)

    @contextmanager
    def lend(self, tensors: Iterable[Tensor], trains: bool, substitutes: Substitutes | None = None) -> Iterator[None]:
        own = [(tensor, tensor.data, _version(tensor)) for tensor in tensors]
        try:
            for tensor, data, _ in own:
                values = substitutes[id(tensor)]() if substitutes and id(tensor) in substitutes else data
                tensor.data = values.to(self.device, self.dtype_of(data, trains))
            yield
        finally:
            for tensor, data, version in own:
                if _version(tensor) != version and not substitutes:  # the model did that, and may remember it
                    data.copy_(tensor)
                tensor.data = data

    @contextmanager
    def whole(
        self, trains: bool = False, substitutes: Substitutes | None = None, skipped: Collection[nn.Module] = ()
    ) -> Iterator[None]:
        """The model runs on the device. A block that has no room there comes for each call, and leaves again."""
        inside = {id(tensor) for block in self.blocks for tensor in tensors_of(block)}
        inside -= {id(tensor) for tensor in self._outside(self.model)}
        versions = {name: _version(parameter) for name, parameter in self.model.named_parameters()}
        with ExitStack() as stack:
            outside = (tensor for tensor in tensors_of(self.model) if id(tensor) not in inside)
            stack.enter_context(self.lend(outside, trains, substitutes))
            room = self._room()
            for block in (block for block in self.blocks if block not in skipped):
                tensors = [tensor for tensor in tensors_of(block) if id(tensor) in inside]
                room -= sum(tensor.numel() * self.dtype_of(tensor, trains).itemsize for tensor in tensors)
                if room >= 0:
                    stack.enter_context(self.lend(tensors, trains, substitutes))
                else:
                    stack.enter_context(self._visiting(block, tensors, trains, substitutes))
            yield
        for name, parameter in self.model.named_parameters():
            if _version(parameter) != versions[name]:
                raise InputError(
                    f"The model changes {name} as it runs, so the result would not load as it was saved. Turn that off "
                    "in its config, as rescale_every=0 does for RWKV, and load it again."
                )

    def _outside(self, module: nn.Module) -> Iterator[Tensor]:
        if module not in self.blocks:
            yield from chain(module.parameters(recurse=False), module.buffers(recurse=False))
            yield from chain.from_iterable(map(self._outside, module.children()))

    def _room(self) -> float:
        if self.device.type == "cpu":
            return self.memory
        return torch.cuda.mem_get_info(self.device)[0] + self._idle_bytes() - _LEFT_FREE

    def _idle_bytes(self) -> int:
        return torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)

    def trim(self) -> None:
        """PyTorch keeps freed memory until the GPU is full."""
        if self.device.type == "cuda" and self._idle_bytes() > _MAX_IDLE:
            torch.cuda.empty_cache()

    @contextmanager
    def _visiting(
        self, block: nn.Module, tensors: list[Tensor], trains: bool, substitutes: Substitutes | None
    ) -> Iterator[None]:
        def arrive(*_: Any) -> None:
            visit.enter_context(self.lend(tensors, trains, substitutes))

        with (
            ExitStack() as visit,
            block.register_forward_pre_hook(arrive),
            block.register_forward_hook(lambda *_: visit.close(), always_call=True),
        ):
            yield

    @contextmanager
    def working(self, seed: int) -> Iterator[None]:
        """Sets the model and PyTorch up for the work, and puts both back as they were."""
        gpus = [self.device] if self.device.type == "cuda" else []
        with ExitStack() as stack:
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(evaluating(self.model))
            stack.enter_context(torch.autocast(self.device.type, enabled=False))
            stack.enter_context(torch.random.fork_rng(gpus))
            torch.default_generator.manual_seed(seed)
            for gpu in gpus:
                stack.enter_context(torch.cuda.device(gpu))
                torch.cuda.manual_seed(seed)
                stack.enter_context(setting(torch.backends.cuda.matmul, "fp32_precision", "tf32"))
                # cuDNN's attention plans anew for each length, and its gradients differ from run to run.
                backends = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
                stack.enter_context(sdpa_kernel(backends))
            for parameter in self.model.parameters():
                stack.enter_context(setting(parameter, "requires_grad", False))
            for module in self.model.modules():  # a cache would grow with each call of a block
                if getattr(config := vars(module).get("config"), "use_cache", False):
                    stack.enter_context(setting(config, "use_cache", False))
            yield


@contextmanager
def setting(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)
