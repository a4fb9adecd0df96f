"""Draws the README's chart from the tables of the performance page: speed_chart.py > docs/images/speed.svg"""

import sys
from pathlib import Path
from typing import NamedTuple

from matplotlib import rcParams, style
from matplotlib.figure import Figure

PAGE = Path(__file__).parents[1] / "docs" / "reference" / "performance.md"
STYLE = Path(__file__).with_name("charts.mplstyle")
TITLE = "Speed-up on an H100, in f16, on four layers of Llama 3"
TOKENS = (1, 8, 16, 32, 64, 128, 256, 2048)
SPEEDUPS = range(7)


class Line(NamedTuple):
    row: str  # how its row of a table starts
    label: str
    colour: str
    marker: str


LINES = (
    Line("95%", "95% sparse, over cuBLASLt", "#d9480f", "o"),
    Line("90%", "90% sparse, over cuBLASLt", "#e69500", "s"),
    Line("70%", "70% sparse, over cuBLASLt", "#8f5fd6", "^"),
    Line("50%", "50% sparse, over cuBLASLt", "#2b7fd9", "D"),
    Line("2:4", "2:4 int4, over cuBLASLt", "#c2255c", "P"),
    Line("int4", "Dense int4, over cuBLASLt", "#0c8599", "X"),
    Line("f16", "2:4, over cuSPARSELt", "#2f9e62", "v"),
)


def speedups(page: str, row: str) -> list[float]:
    (found,) = (line for line in page.splitlines() if line.startswith(f"| **{row}"))
    return [float(cell) for cell in found.split("|")[2 : 2 + len(TOKENS)]]


def chart_of(page: str) -> Figure:
    """The lines have ids, by which a test reads the figures back from the SVG."""
    figure = Figure(figsize=(7.8, 3))
    figure.suptitle(TITLE)
    axes = figure.add_axes((0.05, 0.15, 0.63, 0.72))
    axes.set_xscale("log", base=2)
    axes.set_xticks(TOKENS, [str(tokens) for tokens in TOKENS])
    axes.set_xlabel("tokens")
    axes.set_yticks(SPEEDUPS, [f"{speedup}×" for speedup in SPEEDUPS])
    axes.grid(axis="y")
    axes.axhline(0, color=rcParams["grid.color"], linewidth=0.8, gid="zero")
    axes.axhline(1, color=rcParams["grid.color"], linewidth=0.8, linestyle="--", gid="parity")
    for line in LINES:
        axes.plot(
            TOKENS,
            speedups(page, line.row),
            label=line.label,
            color=line.colour,
            marker=line.marker,
            markersize=4,
            gid=f"row-{line.row.removesuffix('%')}",
        )
    axes.legend(loc="upper left", bbox_to_anchor=(1.01, 0.95), labelspacing=0.9)
    return figure


def main() -> None:
    style.use(["default", STYLE])
    figure = chart_of(PAGE.read_text(encoding="utf-8"))
    figure.savefig(sys.stdout.buffer, format="svg", metadata={"Title": TITLE, "Date": None, "Creator": None})


if __name__ == "__main__":
    main()
