"""`sievemm compress`. The program has parsed the options, and passes them as NAME=VALUE."""

import json
import os
import re
import shutil
import sys
from collections import defaultdict
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import snapshot_download

from ... import _core
from ...errors import Error, InputError
from ..calibration import Batch
from ..checkpoints.pretrained import class_of
from .amount import Amount
from .journal import discard
from .pipeline import compress
from .report import CompressionReport
from .stage import device_for
from .text import batches_of, read_text

_BAD_INPUT, _SYSTEM_FAILURE, _INTERRUPTED = 2, 3, 130
_WINDOWS = {"cuda": 2048, "cpu": 32}
_TEST_WINDOWS = 16
_COMPANIONS = ("*.json", "*.txt", "*.model", "*.tiktoken", "*.jinja", "*.py", "*.md", "LICEN[CS]E*", "NOTICE*")


def main(words: Sequence[str]) -> int:
    lists: dict[str, list[str]] = defaultdict(list)
    for name, _, value in (word.partition("=") for word in words):
        lists[name].append(value)
    options = {name: values[-1] for name, values in lists.items()}
    try:
        with redirect_stdout(sys.stderr):  # whatever a library prints
            report = _run(options, lists["include"], lists["exclude"])
    except InputError as error:
        status, message = _BAD_INPUT, str(error)
    except (Error, OSError) as error:
        status, message = _SYSTEM_FAILURE, str(error)
    except (MemoryError, torch.OutOfMemoryError):
        status, message = _SYSTEM_FAILURE, "Out of memory. Free some, and the same command goes on where this stopped."
    except KeyboardInterrupt:
        status, message = _INTERRUPTED, "Interrupted. The same command goes on where this stopped."
    else:
        lines = [*str(report).split("\n"), f"Wrote {options['output']}."]
        print(json.dumps(_facts(report, options["output"])) if "json" in options else "\n".join(map(_printable, lines)))
        return 0
    _note(message)
    if "json" in options:
        print(json.dumps({"error": message}))
    return status


def _note(message: str) -> None:
    print(f"sievemm compress: {_printable(message)}", file=sys.stderr)


def _printable(text: str) -> str:
    return "".join(one if one.isprintable() else ascii(one)[1:-1] for one in text)


def _facts(report: CompressionReport, output: str) -> dict[str, Any]:
    facts = asdict(report)
    layers = facts.pop("packing")["layers"]
    return {"output": output, **facts, "layers": layers}


def _run(options: dict[str, str], include: list[str], exclude: list[str]) -> CompressionReport:
    amount: dict[str, Any] = {name: options.get(name) for name in ("pattern", "weight_format", "group")}
    amount |= {"sparsity": float(options["sparsity"]) if "sparsity" in options else None}
    amount |= {"zero_points": "zero_points" in options}
    if not (amount["sparsity"] or amount["pattern"] or amount["weight_format"]):
        raise InputError("It needs an amount, such as --weight-format int4, --pattern 2:4 or --sparsity 50%.")
    Amount.of(**amount)
    if "windows" in options and "text" not in options:
        raise InputError("--windows counts those of a --text. To have the model write more or less, use --effort.")
    texts = {name: read_text(Path(options[name])) for name in ("text", "test_text") if name in options}
    if len(texts) == 2 and texts["text"] == texts["test_text"]:
        raise InputError("--test-text is the text of --text, which would flatter the result. Give another, or none.")
    output = Path(options["output"]).resolve()
    if not options["output"] or (output.exists() and (not output.is_dir() or any(output.iterdir()))):
        raise InputError(f"'{options['output']}' is no new or empty folder. Give -o one that is.")
    if not output.parent.is_dir():
        raise InputError(f"{output.parent} is no folder. Make it, or give -o another place.")
    source = _folder_of(options["model"])
    if output.is_relative_to(source.resolve()):
        raise InputError(f"{options['output']} lies in the model's own folder, which is only read. Give -o another.")

    transformers.logging.disable_progress_bar()
    model = _load(source)
    device = device_for(model, options.get("device") or None)

    def batches(name: str, most: int) -> list[Batch] | None:
        if name not in texts:
            return None
        found = batches_of(Path(options[name]), texts[name], _tokenizer(source, model), model, most)
        _note(f"Took {len(found)} windows of {options[name]}.")
        return found

    journal = output.with_name(f"{output.name}.resume")
    report = compress(
        model,
        **amount,
        calibration=batches("text", int(options.get("windows", _WINDOWS[device.type]))),
        evaluation=batches("test_text", _TEST_WINDOWS),
        effort=float(options.get("effort", 1)),
        include=include,
        exclude=exclude,
        device=device,
        seed=int(options.get("seed", 0)),
        resume=journal,
    )
    _core.replace_checkpoint(output, source, [], [], lambda place: _save(model, source, Path(place)))
    discard(journal)
    return report


def _folder_of(name: str) -> Path:
    path = Path(name)
    if name and path.is_dir():
        return path
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) or path.parent.exists():
        raise InputError(f"'{name}' is no folder. Give that of a checkpoint, or a name on the Hub such as owner/model.")
    try:
        return Path(snapshot_download(name, allow_patterns=[*_COMPANIONS, "model*.safetensors"], ignore_patterns="*/*"))
    except Exception as error:  # each HTTP library has its own
        raise InputError(f"'{name}' is no folder, and the Hub did not give it: {_first_line(error)}") from None


def _load(source: Path) -> Any:
    _core.CheckpointReader(source)  # checks the config, the index and the shards
    try:
        config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
        if getattr(config, "quantization_config", None) or getattr(config, "compression_config", None):
            raise InputError(
                f"{source} is packed or quantised already. Compress the original, or else the output of `sievemm "
                "unpack --dequantize`."
            )
        model, info = class_of(config, transformers).from_pretrained(source, dtype="auto", output_loading_info=True)
    except (Error, MemoryError):
        raise
    except Exception as error:  # a config can be wrong in any way
        raise InputError(f"transformers can't load {source}: {_first_line(error)}") from None
    if missing := info["missing_keys"]:
        raise InputError(f"{source} lacks {min(missing)}, which would be left random. Give the whole checkpoint.")
    return model


def _tokenizer(source: Path, model: Any) -> Any:
    if model.main_input_name != "input_ids":
        raise InputError(
            f"A {type(model).__name__} takes {model.main_input_name} and no text. In Python, give batches of those to "
            "sievemm.torch.compress as `calibration`."
        )
    remedy = "Copy the tokenizer's files there."
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    except Exception as error:  # the tokenizers library raises that very class
        raise InputError(f"{source} has no tokenizer that loads: {_first_line(error)} {remedy}") from None
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:  # transformers makes an empty one where files are missing
        raise InputError(f"{source} has no tokenizer, which a text needs. {remedy}")
    return tokenizer


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def _save(model: Any, source: Path, place: Path) -> None:
    model.save_pretrained(place)
    for file in {file for pattern in _COMPANIONS for file in source.glob(pattern)}:
        is_of_weights = file.name.endswith(".index.json") or file.name in _core.METHOD_FILES
        if file.is_file() and not (is_of_weights or file.name.startswith(".") or os.path.lexists(place / file.name)):
            shutil.copyfile(file, place / file.name)
