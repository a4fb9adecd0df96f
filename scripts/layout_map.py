"""Draws the layout that auto takes at each sparsity and token count, and says how far it is from the best one."""

import argparse
import csv
import json
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

PEER = "cublaslt"
STYLE = Path(__file__).with_name("charts.mplstyle")
TITLE = "The layout that auto takes, and its speed-up over cuBLASLt"
# The cells are opaque and light, so that they read on white and on black.
COLOURS = {
    "dense": "#d3d6db",
    "bitmap": "#9cc7f2",
    "gather": "#f6c177",
    "2:4": "#9fd8b4",
    "split": "#d7b5ea",
    "hybrid": "#8fd9d6",
}
INK = "#1b1f24"
# In inches: a cell, the gap around it, and the margins of the map.
WIDTH, HEIGHT, GAP = 0.9, 0.46, 0.012
LEFT, RIGHT, TOP, BOTTOM = 0.75, 0.1, 0.8, 0.35


class Case(NamedTuple):
    m: int
    k: int
    dtype: str
    sparsity: float
    n: int

    def __str__(self) -> str:
        return f"{self.m}x{self.k} {self.dtype} at {100 * self.sparsity:g}% with n = {self.n}"


class Timing(NamedTuple):
    layout: str
    us: float


class Outcome(NamedTuple):
    case: Case
    auto: Timing
    best: Timing
    peer_us: float

    @property
    def speedup(self) -> float:
        return self.peer_us / self.auto.us

    @property
    def loss(self) -> float:
        return self.auto.us / self.best.us


def read_rows(path: Path) -> list[dict[str, Any]]:
    text = path.read_text(encoding="utf-8-sig")
    rows = json.loads(text)["results"] if path.suffix.lower() == ".json" else csv.DictReader(text.splitlines())
    return list(rows)


def timings(paths: Iterable[Path], provider: str) -> dict[Case, list[Timing]]:
    found = defaultdict(list)
    for path in paths:
        try:
            for row in read_rows(path):
                if row["provider"] != provider:
                    continue
                case = Case(int(row["m"]), int(row["k"]), row["dtype"], float(row["sparsity"]), int(row["n"]))
                if not row["us"]:
                    sys.exit(f"{path}: {provider} has no verified time for {case}.")
                found[case].append(Timing(row["layout"], float(row["us"])))
        except (OSError, KeyError, TypeError, ValueError) as error:
            sys.exit(f"{path}: cannot read it as the CSV or JSON of sievemm bench ({error!r}).")
    return found


def outcomes(auto_path: Path, named_paths: list[Path]) -> list[Outcome]:
    auto, peer = timings([auto_path], "sievemm"), timings([auto_path], PEER)
    named = timings([path for path in named_paths if path != auto_path], "sievemm")
    if not auto:
        sys.exit(f"{auto_path} has no row of sievemm.")
    for case in auto:
        if case not in peer:
            sys.exit(f"{auto_path} has no time of {PEER} for {case}. Measure it with --peers {PEER}.")
        if case not in named:
            sys.exit(f"No named layout has a time for {case}, so there is nothing to compare auto with.")
    # Auto's own time competes, so that noise in its favour hides no loss elsewhere.
    return [
        Outcome(case, own[0], min(own + named[case], key=lambda timing: timing.us), peer[case][0].us)
        for case, own in sorted(auto.items())
    ]


def summary(results: list[Outcome]) -> str:
    loss = geometric_mean(result.loss for result in results)
    worst = max(results, key=lambda result: result.loss)
    lines = [
        f"auto takes {loss - 1:.1%} longer than the best layout, as a geometric mean of {len(results)} cases.",
        f"Furthest: {worst.loss - 1:.1%} on {worst.case}, {worst.auto.layout} against {worst.best.layout}.",
    ]
    decoding = [result for result in results if result.case.sparsity >= 0.5 and result.case.n <= 64]
    for scope, some in (("anywhere", results), ("from 50% up, to 64 tokens", decoding)):
        if some:
            least = min(some, key=lambda result: result.speedup)
            lines.append(f"Least speed-up over cuBLASLt {scope}: {least.speedup:.2f} on {least.case}.")
    return "\n".join(lines)


def draw_cell(axes: Axes, x: float, y: float, results: list[Outcome]) -> None:
    """Each layout colours a part of the cell that is as wide as its share of the shapes."""
    taken = [result.auto.layout for result in results]
    layouts = sorted(set(taken))
    left = x + GAP
    for layout in layouts:
        width = (WIDTH - 2 * GAP) * taken.count(layout) / len(taken)
        axes.add_patch(Rectangle((left, y + GAP), width, HEIGHT - 2 * GAP, facecolor=COLOURS[layout], clip_on=False))
        left += width
    speedup = geometric_mean(result.speedup for result in results)
    axes.text(x + WIDTH / 2, y + 0.48 * HEIGHT, f"{speedup:.2f}×", color=INK, size=11, weight="bold", ha="center")
    axes.text(x + WIDTH / 2, y + 0.82 * HEIGHT, "/".join(layouts), color=INK, size=8, ha="center")


def map_of(results: list[Outcome]) -> Figure:
    cells = defaultdict(list)
    for result in results:
        cells[result.case.sparsity, result.case.n].append(result)
    sparsities, counts = (sorted(set(axis)) for axis in zip(*cells, strict=True))
    shapes = ", ".join(dict.fromkeys(f"{r.case.m}×{r.case.k} {r.case.dtype}" for r in results))

    across, down = WIDTH * len(counts), HEIGHT * len(sparsities)
    width, height = LEFT + across + RIGHT, TOP + down + BOTTOM
    figure = Figure(figsize=(width, height))
    figure.suptitle(TITLE)
    figure.supxlabel(f"Geometric mean of {shapes}", size="medium")
    axes = figure.add_axes((LEFT / width, BOTTOM / height, across / width, down / height))
    axes.set(xlim=(0, across), ylim=(down, 0), xlabel="tokens", ylabel="sparsity")
    axes.xaxis.tick_top()
    axes.xaxis.set_label_position("top")
    axes.set_xticks([WIDTH * (column + 0.5) for column in range(len(counts))], [str(n) for n in counts])
    axes.set_yticks([HEIGHT * (row + 0.5) for row in range(len(sparsities))], [f"{100 * s:g}%" for s in sparsities])
    for (sparsity, n), some in sorted(cells.items()):
        draw_cell(axes, WIDTH * counts.index(n), HEIGHT * sparsities.index(sparsity), some)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("auto", type=Path, help="the CSV or JSON of sievemm bench with --layout auto and cuBLASLt")
    parser.add_argument("named", type=Path, nargs="+", help="those of the same cases in named layouts")
    parser.add_argument("-o", "--output", type=Path, help="where to write the picture, as SVG")
    arguments = parser.parse_args()
    results = outcomes(arguments.auto, arguments.named)
    print(summary(results))
    if arguments.output:
        style.use(["default", STYLE])
        metadata = {"Title": TITLE, "Date": None, "Creator": None}
        map_of(results).savefig(arguments.output, format="svg", metadata=metadata)


if __name__ == "__main__":
    main()
