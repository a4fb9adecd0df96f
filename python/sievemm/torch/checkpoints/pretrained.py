"""Loads a checkpoint into a transformers model."""

import copy
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ... import _core
from ...errors import InputError
from ...weight import Layout
from ..choice import Choice

_DOWNLOAD_OPTIONS = (
    "cache_dir",
    "force_download",
    "local_files_only",
    "revision",
    "subfolder",
    "token",
    "trust_remote_code",
)


def from_pretrained(
    path: str | os.PathLike[str],
    *,
    dtype: Any = "auto",
    device_map: Any = None,
    model_class: Any = None,
    include: Sequence[str] | str = (),
    exclude: Sequence[str] | str = (),
    fuse: bool | Sequence[Sequence[str]] = True,
    force: bool = False,
    layout: Layout = "auto",
    tokens: Sequence[int] = (),
    **options: Any,
) -> Any:
    """Loads a packed, pruned or quantised checkpoint. It packs each layer as it is read, so the model is never dense.

    `model.hf_quantizer.report` says what was packed. The keywords from `include` on are those of `sparsify`.

    Args:
        path: a folder or a name on the Hugging Face Hub. The sparse formats of compressed-tensors load too.
        dtype, device_map, options: as in transformers. Layers that it offloads stay dense.
        model_class: such as AutoModelForCausalLM. By default, the one that the config names.
    """
    import transformers

    from ..quantizer import SievemmConfig

    downloading = {name: options[name] for name in _DOWNLOAD_OPTIONS if name in options}
    stored, _ = transformers.PreTrainedConfig.get_config_dict(path, **downloading)
    try:
        _core.packed_config(json.dumps(stored))  # refuses an unknown quantisation before any weight is downloaded
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    hub_options = {name: value for name, value in downloading.items() if name != "trust_remote_code"}
    for file in () if stored.get("quantization_config") else _core.METHOD_FILES:  # transformers would not download it
        transformers.utils.cached_file(path, file, _raise_exceptions_for_missing_entries=False, **hub_options)
    folder = Path(path, options.get("subfolder") or "")
    if (folder / "model.safetensors").exists() or (folder / "model.safetensors.index.json").exists():
        _core.CheckpointReader(folder)  # checks the index and the shards before transformers opens them
    config = options.pop("config", None)
    if config is None:
        config, rest = transformers.AutoConfig.from_pretrained(path, return_unused_kwargs=True, **options)
        options = {
            name: value
            for name, value in options.items()
            if name in rest or name in downloading or name == "attn_implementation"
        }
    config = copy.deepcopy(config)
    for part in (config, getattr(config, "text_config", None) or config):
        for entry in ("quantization_config", "compression_config"):  # sievemm reads them from the folder itself
            vars(part).pop(entry, None)
    choice = Choice.of(include, exclude, fuse, force, layout, tokens)
    return (model_class or class_of(config, transformers)).from_pretrained(
        path, config=config, quantization_config=SievemmConfig(choice), dtype=dtype, device_map=device_map, **options
    )


def class_of(config: Any, transformers: Any) -> Any:
    named = [getattr(transformers, name) for name in config.architectures or () if hasattr(transformers, name)]
    return named[0] if named else transformers.AutoModelForCausalLM
