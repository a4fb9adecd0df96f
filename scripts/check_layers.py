#!/usr/bin/env python3
"""Fails if a folder includes one that comes after it, or if the Python package's imports form a circle."""

import ast
import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

# Each may include itself and those before it. A file belongs to the longest that it lies in.
LAYERS = (
    "include/sievemm",
    "src/core",
    "src/sparsity",
    "src/io",
    "src/cpu",
    "src/cuda/device",
    # The table's interface: all that the next five folders know of the layouts.
    "src/cuda/layouts/rates.hpp",
    "src/cuda/layouts/ops.hpp",
    "src/cuda/plan",
    "src/cuda/runtime",
    "src/cuda/jit",
    "src/cuda/passes",
    "src/cuda/launch",
    "src/cuda/layouts",
    "src/cuda",
    "src/api",
    "src/verify",
    "c",
    "drop_in",
    "tools/html",
    "tools/bench",
    "tools/peers",
    "tools/tune",
    "tools/cli",
)
INCLUDE_ROOTS = ("include", "src", "c", "drop_in", "tools")


def layer_of(file: Path) -> str | None:
    return max((layer for layer in LAYERS if file.is_relative_to(layer)), key=len, default=None)


def misplaced_includes(root: Path) -> Iterator[str]:
    sources = (file for top in INCLUDE_ROOTS for file in sorted((root / top).rglob("*")))
    for source in (file.relative_to(root) for file in sources if file.suffix in (".cpp", ".hpp", ".cuh")):
        if (own := layer_of(source)) is None:
            yield f"{source} lies in no layer. Move it, or add its folder to LAYERS."
            continue
        for name in re.findall(r'^#include "(.+)"', (root / source).read_text("utf-8"), re.MULTILINE):
            found = (Path(top, name) for top in INCLUDE_ROOTS if (root / top / name).exists())
            if (other := layer_of(next(found, source))) is not None and LAYERS.index(other) > LAYERS.index(own):
                yield f"{source} includes {name}, but {other} comes after {own}. Move what they share further down."


def imported_files(module: Path) -> Iterator[Path]:
    """Those of the package itself, also from inside a function."""
    for node in ast.walk(ast.parse(module.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = module.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            candidates = (base, *(base / alias.name for alias in node.names))
            yield from filter(Path.exists, (path.with_suffix(".py") for path in candidates))


def import_circles(root: Path) -> Iterator[str]:
    imports = {module: set(imported_files(module)) for module in sorted((root / "python").rglob("*.py"))}
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        circle = " -> ".join(str(module.relative_to(root)) for module in reversed(error.args[1]))
        yield f"The imports form a circle: {circle}. Move what they share into a module of its own."


def main(root: Path) -> int:
    faults = [*misplaced_includes(root), *import_circles(root)]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parents[1]))
