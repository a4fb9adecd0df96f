import re
import subprocess
import sys
from pathlib import Path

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
    np.testing.assert_allclose(names["y"], names["x"] @ names["pruned"].T, rtol=1e-5)


def test_the_chart_shows_the_figures_of_the_performance_page():
    drawn = subprocess.check_output([sys.executable, ROOT / "scripts/speed_chart.py"])
    assert drawn == (ROOT / "docs/images/speed.svg").read_bytes(), "Run scripts/speed_chart.py > docs/images/speed.svg"
