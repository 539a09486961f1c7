"""The manual's links lead somewhere, and its commands parse."""

import re
import shlex
from pathlib import Path

import pytest

from stereo_plugin.engine import cli

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("resources/models/*.md")]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_and_commands_hold(page):
    text = page.read_text("utf-8").replace("\\\n", "")
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        assert target.is_file()
        assert not anchor or anchor in anchors(target)
    for words in re.findall(r"(?:^ *|`)stereo-dsm ([a-z]+ [^`\n]+)", text, re.M):
        cli._parser().parse_args(shlex.split(words))
