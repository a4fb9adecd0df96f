"""Draws the README's chart from the tables of the performance page: speed_chart.py > docs/images/speed.svg"""

from collections.abc import Iterable
from math import log2
from pathlib import Path
from typing import NamedTuple

from svg import GREY, picture, text

PAGE = Path(__file__).parents[1] / "docs" / "reference" / "performance.md"
TOKENS = (1, 8, 16, 32, 64, 128, 256, 2048)
WIDTH, HEIGHT = 730, 280
LEFT, RIGHT, TOP, BOTTOM = 44, 500, 34, 236
MOST = 6


class Line(NamedTuple):
    row: str  # how its row of a table starts
    label: str
    colour: str


LINES = (
    Line("95%", "95% sparse, over cuBLASLt", "#d9480f"),
    Line("90%", "90% sparse, over cuBLASLt", "#e69500"),
    Line("70%", "70% sparse, over cuBLASLt", "#8f5fd6"),
    Line("50%", "50% sparse, over cuBLASLt", "#2b7fd9"),
    Line("f16", "2:4, over cuSPARSELt", "#2f9e62"),
)


def speedups(page: str, row: str) -> dict[int, float]:
    (found,) = (line for line in page.splitlines() if line.startswith(f"| **{row}"))
    cells = found.split("|")[2:-1]
    return {tokens: float(cell) for tokens, cell in zip(TOKENS, cells, strict=True) if cell.strip()}


def x_of(tokens: int) -> float:
    return round(LEFT + (RIGHT - LEFT) * log2(tokens) / log2(TOKENS[-1]), 1)


def y_of(speedup: float) -> float:
    return round(BOTTOM - (BOTTOM - TOP) * speedup / MOST, 1)


def axes() -> Iterable[str]:
    for speedup in range(MOST + 1):
        opacity = 1 if speedup == 1 else 0.25
        yield f'<path d="M{LEFT} {y_of(speedup):g}H{RIGHT}" stroke="{GREY}" opacity="{opacity}"/>'
        yield text(LEFT - 22, y_of(speedup) + 4, f"{speedup}×")
    for tokens in TOKENS:
        yield text(x_of(tokens), BOTTOM + 18, str(tokens))
    yield text((LEFT + RIGHT) / 2, HEIGHT - 6, "tokens")


def plot(line: Line, values: dict[int, float], legend_y: int) -> Iterable[str]:
    points = [(x_of(tokens), y_of(speedup)) for tokens, speedup in values.items()]
    path = " ".join(f"{x:g},{y:g}" for x, y in points)
    yield f'<polyline points="{path}" fill="none" stroke="{line.colour}" stroke-width="2"/>'
    for x, y in [*points, (RIGHT + 26, legend_y - 4)]:
        yield f'<circle cx="{x:g}" cy="{y:g}" r="3.5" fill="{line.colour}"/>'
    yield text(RIGHT + 36, legend_y, line.label, ' text-anchor="start"')


def main() -> None:
    page = PAGE.read_text(encoding="utf-8")
    parts = list(axes())
    for number, line in enumerate(LINES):
        parts += plot(line, speedups(page, line.row), TOP + 30 + 24 * number)
    print(picture("Speed-up on an H100, in f16, on four layers of Llama 3", WIDTH, HEIGHT, parts), end="")


if __name__ == "__main__":
    main()
