"""The manual's links lead somewhere, and its options are the commands' own."""

import re
from pathlib import Path
from typing import get_args

import pytest
from typer.main import get_command

from sightcheck.cli import app
from sightcheck.runtime.messages.report import Cause, TroubleCause

ROOT = Path(__file__).parents[2]
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL]
OPTION = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
CODE_BLOCK = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return CODE_BLOCK.sub("", page.read_text("utf-8"))


def links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", prose(page))
    parts = (target.partition("#") for target in targets if "://" not in target)
    return [((page.parent / file).resolve() if file else page, anchor) for file, _, anchor in parts]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def options_of(command, name=""):
    """By command, such as `audit merge`."""
    if subcommands := getattr(command, "commands", None):
        found = (options_of(each, f"{name} {word}".strip()) for word, each in subcommands.items())
        return {key: value for options in found for key, value in options.items()}
    return {name: [[*each.opts, *each.secondary_opts] for each in command.params if OPTION.match(each.opts[0])]}


COMMANDS = options_of(get_command(app))


@each_page
def test_links_lead_somewhere(page):
    broken = [(file, at) for file, at in links(page) if not file.exists() or (at and at not in anchors(file))]
    assert broken == []


def test_the_readme_leads_to_every_page():
    assert set(MANUAL) <= {file for file, _ in links(ROOT / "README.md")}


@each_page
def test_command_lines_give_only_their_commands_options(page):
    text = page.read_text("utf-8").replace("\\\n", "")
    for name, options in COMMANDS.items():
        for line in re.findall(rf"(?:`|sightcheck ){name} ([^`\n]*)", text):
            assert set(OPTION.findall(line)) <= {"--help"}.union(*options), f"{name} {line}"


def test_every_option_is_in_the_manual():
    named = {option for page in MANUAL for option in OPTION.findall(page.read_text("utf-8"))}
    assert [forms for options in COMMANDS.values() for forms in options if named.isdisjoint(forms)] == []


def test_the_page_on_alerts_has_every_cause():
    causes = {cause.removesuffix(" or class mix") for cause in get_args(Cause) + get_args(TroubleCause)}
    assert causes - set(re.findall(r"`(.*?)`", prose(ROOT / "docs/guides/alert.md"))) == set()
