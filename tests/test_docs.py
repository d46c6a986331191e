"""The manual against the product: its commands parse, its links lead somewhere, and its scripts exist."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from edgekit.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
COMMANDS = typer.main.get_command(app).commands
PLACEHOLDERS = {"M": "1", "STEPS": "1", "N": "1"}


def blocks(page):
    return re.findall(r"^```\n(.*?)^```$", re.sub(r"(?ms)^```\w+\n.*?^```$", "", page.read_text("utf-8")), re.M | re.S)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_links_resolve(page):
    for line in "".join(blocks(page)).replace("\\\n", " ").splitlines():
        if match := re.search(r"(?:^|\s)edgekit (\w.*)", line):
            name, *words = shlex.split(match[1], comments=True)
            COMMANDS[name].make_context(name, [PLACEHOLDERS.get(word, word) for word in words])
    text = page.read_text("utf-8")
    for script in re.findall(r"benchmarks/\w+\.py", text):
        assert (ROOT / script).exists()
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_command_is_listed_and_every_option_named_exists():
    listed = re.findall(r"(?m)^\| `(\w+) ", (ROOT / "docs/commands.md").read_text("utf-8"))
    assert set(COMMANDS) <= set(listed)
    known = {
        name for command in COMMANDS.values() for each in command.params for name in each.opts + each.secondary_opts
    }
    named = {name for page in PAGES for name in re.findall(r"`(--[a-z-]+)", page.read_text("utf-8"))}
    assert named - known == set()
