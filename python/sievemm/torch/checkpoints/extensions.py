"""Methods of transformers' models for which a quantiser has no hook. Without packed layers they do what they did."""

import functools
import inspect
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel

from ... import _core
from ...errors import InputError
from ..experts.layer import Experts
from ..linear import Linear
from ..parallel import ColumnParallelLinear, RowParallelLinear
from ..quantizer import SievemmConfig, SievemmQuantizer
from ..weight_view import CANNOT_LEARN
from .origin import ORIGIN, Origin
from .saving import Saving

_Method = Callable[..., Any]


def _extends(extension: _Method) -> None:
    """Puts it in place of the method of its name, which it gets as its first argument."""
    name = extension.__name__
    original = getattr(PreTrainedModel, name)

    @functools.wraps(original)
    def method(*arguments: Any, **options: Any) -> Any:
        return extension(original, *arguments, **options)

    is_static = isinstance(inspect.getattr_static(PreTrainedModel, name), staticmethod)
    setattr(PreTrainedModel, name, staticmethod(method) if is_static else method)


@_extends
def _load_pretrained_model(original: _Method, *arguments: Any, **options: Any) -> Any:
    given = inspect.signature(original).bind(*arguments, **options).arguments
    quantizer = given["load_config"].hf_quantizer
    if not isinstance(quantizer, SievemmQuantizer) or quantizer.loading is None:
        return original(*arguments, **options)
    return quantizer.loading.load(original, given["checkpoint_files"], given["load_config"])


@_extends
def save_pretrained(original: _Method, model: Any, *arguments: Any, **options: Any) -> Any:
    if getattr(model, "_hf_peft_config_loaded", False):  # it saves only the LoRA
        return original(model, *arguments, **options)
    if any(isinstance(layer, ColumnParallelLinear | RowParallelLinear) for layer in model.modules()):
        raise InputError("This rank has only its share of each parallel layer. Save the model before parallelize().")
    if ORIGIN not in vars(model) and not _packed_layers(model):
        return original(model, *arguments, **options)
    call = inspect.signature(original).bind(model, *arguments, **options)
    given, origin = call.arguments, vars(model).get(ORIGIN) or Origin()
    folder = Path(given["save_directory"])
    _require_savable(model, origin, folder)
    writer = SievemmQuantizer(SievemmConfig())
    writer.saving = Saving(model, origin, given.get("state_dict"), given.get("save_original_format", True))
    if given.get("push_to_hub"):
        given["kwargs"] = {"repo_id": folder.name} | given.get("kwargs", {})

    def write(place: os.PathLike[str] | str) -> None:
        given.update(save_directory=os.fspath(place), save_original_format=False)
        original(*call.args, **call.kwargs)

    with ExitStack() as stack:
        stack.enter_context(_holding(model, "hf_quantizer", writer))
        stack.enter_context(_holding(model.config, "quantization_config", writer.saving.quantization_config))
        if not model.should_save_on_this_rank(given.get("is_main_process", True)):
            return write(folder)
        folder.absolute().parent.mkdir(parents=True, exist_ok=True)
        weights, others = _earlier_files(model, folder, given.get("variant"), given.get("push_to_hub", False))
        return _core.replace_checkpoint(folder, origin.folder, weights, others, write)


def _require_savable(model: Any, origin: Origin, folder: Path) -> None:
    quantizer = getattr(model, "hf_quantizer", None)
    if quantizer is not None and not isinstance(quantizer, SievemmQuantizer):
        raise InputError(
            f"The model has packed layers and a {type(quantizer).__name__}, and a checkpoint can't say both. Call "
            "sievemm.torch.densify(model) first."
        )
    source = origin.folder or Path(model.name_or_path)
    if "disk" in getattr(model, "hf_device_map", {}).values() and source.resolve() == folder.resolve():
        raise InputError(f"The model reads its offloaded layers from {folder}. Save it to another folder.")


def _earlier_files(model: Any, folder: Path, variant: str | None, has_card: bool) -> tuple[list[str], list[str]]:
    """The weights that the new ones replace, with what described them; and other files that may be written again."""
    names = [file.name for file in folder.iterdir()] if folder.is_dir() else []
    tag = re.escape(f".{variant}" if variant else "")
    weights = rf"model{tag}(-\d+-of-\d+)?\.safetensors|model\.safetensors\.index{tag}\.json"
    endings = ("config.json", *[".py"] * model.is_remote_code(), *["README.md"] * has_card)
    outdated = [name for name in names if re.fullmatch(weights, name) or (name in _core.METHOD_FILES and not variant)]
    return outdated, [name for name in names if name.endswith(endings) and name not in outdated]


@contextmanager
def _holding(owner: Any, name: str, value: Any) -> Iterator[None]:
    """None stands for no such attribute."""

    def put(one: Any) -> None:
        vars(owner).pop(name, None) if one is None else vars(owner).update({name: one})

    before = vars(owner).get(name)
    put(value)
    try:
        yield
    finally:
        put(before)


@_extends
def requires_grad_(original: _Method, model: Any, requires_grad: bool = True) -> Any:
    if requires_grad and _packed_layers(model):
        raise InputError(f"requires_grad_(True) asks for every weight to learn. {CANNOT_LEARN}")
    return original(model, requires_grad)


@_extends
def num_parameters(original: _Method, model: Any, only_trainable: bool = False, *rest: Any, **options: Any) -> int:
    layers = [] if only_trainable else _packed_layers(model)
    return int(original(model, only_trainable, *rest, **options)) + sum(map(_weight_count, layers))


@_extends
def get_memory_footprint(original: _Method, model: Any, *arguments: Any, **options: Any) -> int:
    return int(original(model, *arguments, **options)) + sum(one.nbytes for one in _packed_layers(model))


def _packed_layers(model: Any) -> list[Linear | Experts]:
    """One for each weight."""
    layers = (one for one in model.modules() if isinstance(one, Linear | Experts) and one._packed is not None)
    return list({(id(one._packed), getattr(one, "_part", 0)): one for one in layers}.values())


def _weight_count(layer: Linear | Experts) -> int:
    return layer.weight.numel() if isinstance(layer, Linear) else layer.gate_up.numel() + layer.down.numel()
