"""Runs the manual. CONTRIBUTING.md says which blocks are run, and what files they find."""

import os
import re
import shlex
import subprocess
import sysconfig
import textwrap
from pathlib import Path

import pytest

from tests.cli.conftest import run
from tests.samples import write_samples

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^( *)```(\w*)([^\n]*)\n(.*?)^\1```", re.DOTALL | re.MULTILINE)
NEEDS_A_SHELL = re.compile(r"[|<>$*?;&~`(){}]")
NEEDS_A_SERVER = re.compile(r"streampref (consume|produce|serve)\b|--http\b|--topic\b")


def commands(block):
    lines = (line.removeprefix("$ ") for line in block.replace("\\\n", " ").splitlines())
    return [line for line in lines if line.startswith("streampref ") and not NEEDS_A_SERVER.search(line)]


def run_command(line):
    if not NEEDS_A_SHELL.search(line):  # a new process would take a second to start
        run(shlex.split(line, comments=True)[1:])
        return
    data = os.environ.get("STREAMPREF_DATA", "")
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    result = subprocess.run(
        ["bash", "-o", "pipefail", "-c", line],
        env=os.environ | {"PATH": path, "DATA": data},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, f"{line}\n{result.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_examples_of_a_page_run(page, tmp_path, monkeypatch):
    write_samples(tmp_path)
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    left_out = 0
    for fence in FENCE.finditer(text):
        language, block = fence[2], textwrap.dedent(fence[4])
        if title := re.search(r'title="([\w.-]+)"', fence[3]):
            Path(title[1]).write_text(block, encoding="utf-8")
        if language == "python":
            at_its_line = "\n" * text.count("\n", 0, fence.start(4)) + block
            exec(compile(at_its_line, page, "exec"), namespace)
        elif language in ("sh", "bash", "console"):
            for line in commands(block):
                if "$DATA" in line and not os.environ.get("STREAMPREF_DATA"):
                    left_out += 1
                else:
                    run_command(line)
    if left_out:
        pytest.skip(
            f"the other examples ran, but {left_out} need STREAMPREF_DATA, the folder of public streams"
        )


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_the_links_of_a_page_lead_to_files(page):
    links = re.findall(r"\]\((?!\w+:|#)([^)#\s]+)", FENCE.sub("", page.read_text(encoding="utf-8")))
    assert [link for link in links if not (page.parent / link).exists()] == []
