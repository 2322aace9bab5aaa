"""The manual is run, not only read. Each page's `sh` and `python` blocks run in order, in a fresh home."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import LASTDB, ROOT

from node.api.dispatch import HANDLERS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def run(real, folder, *command):
    path = f"{Path(LASTDB).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(command, cwd=folder, env=real.environment({"PATH": path}), capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_the_commands_on_a_page_run(real, tmp_path, page):
    for language, code in BLOCK.findall(page.read_text()):
        if "curl " in code and not shutil.which("curl"):
            pytest.skip("curl is not installed")
        run(real, tmp_path, *((sys.executable,) if language == "python" else ("bash", "-euo", "pipefail")), "-c", code)


def test_the_demo_rolls_up_most_of_its_rows_and_gives_the_same_answer(real, tmp_path):
    shown = run(real, tmp_path, "bash", ROOT / "docs/demo.sh")
    assert "visible: 1440  stored: 1440" in shown
    assert len(re.findall(r"web\d +4,320 ", shown)) == 10
    assert "load: max, mean, min for each 1d" in shown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_route_is_documented():
    text = (ROOT / "docs/http.md").read_text()
    assert [route.path for route in HANDLERS if f"`{route.method} {route.path}" not in text] == []


def test_each_guarantee_names_tests_that_exist():
    named = set(re.findall(r"`(test_\w+)`", (ROOT / "docs/guarantees.md").read_text()))
    defined = {
        name for path in (ROOT / "tests").rglob("*.py") for name in re.findall(r"def (test_\w+)", path.read_text())
    }
    assert len(named) > 13
    assert named - defined == set()
