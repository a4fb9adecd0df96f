import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_first_example_of_the_readme():
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), flags=re.DOTALL)[1]
    random = np.random.default_rng(0)
    names = {"weight": random.random((48, 80), np.float32), "x": random.random((3, 80), np.float32)}
    exec(example, names)
    np.testing.assert_allclose(names["y"], names["x"] @ names["codes"].dequantize().T, rtol=1e-5)


def points_of(chart, name):
    """The corners of the line with this id, as rows of x and y."""
    path = chart.find(f".//*[@id='{name}']/{{*}}path").get("d")
    return np.array(re.findall(r"[\d.]+", path), float).reshape(-1, 2)


def test_the_chart_shows_the_figures_of_the_performance_page():
    """It reads the figures back from the lines, whose places depend on no font."""
    page = (ROOT / "docs/reference/performance.md").read_text(encoding="utf-8")
    remedy = "Run scripts/speed_chart.py > docs/images/speed.svg"
    kept = ElementTree.parse(ROOT / "docs/images/speed.svg").getroot()
    drawn = ElementTree.fromstring(subprocess.check_output([sys.executable, ROOT / "scripts/speed_chart.py"]))
    zero, one = (points_of(kept, name)[0, 1] for name in ("zero", "parity"))
    for row in ("50", "70", "90", "95", "2:4", "int4", "f16"):
        (cells,) = re.findall(rf"^\| \*\*{row}\b[^|]*\|(.*)\|$", page, flags=re.MULTILINE)
        points = points_of(kept, f"row-{row}")
        shown = (points[:, 1] - zero) / (one - zero)
        np.testing.assert_allclose(shown, np.array(cells.split("|")[:8], float), atol=1e-3, err_msg=remedy)
        np.testing.assert_allclose(points, points_of(drawn, f"row-{row}"), atol=1e-2, err_msg=remedy)
    kept_words, drawn_words = ([text.text for text in chart.iterfind(".//{*}text")] for chart in (kept, drawn))
    assert kept_words == drawn_words, remedy
