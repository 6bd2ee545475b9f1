import re
import runpy
import shlex
from pathlib import Path

import pytest
import typer

from azsup.cli.app import build_app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_settings_page_is_what_the_models_say():
    script = runpy.run_path(str(ROOT / "docs" / "make_settings.py"))
    assert script["PAGE"].read_text() == script["page"](), "run: python docs/make_settings.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_example_uses_real_verbs_and_flags(page):
    app = typer.main.get_command(build_app())
    blocks = "".join(re.findall(r"^```\w*\n(.*?)^```", page.read_text(), re.M | re.S))
    for line in re.findall(r"^(?:\$ |scripts/)?azsup (.*)", blocks.replace("\\\n", " "), re.M):
        command, words = app, shlex.split(line, comments=True)
        while hasattr(command, "commands") and not words[0].startswith("-"):
            command = command.commands[words.pop(0)]
        flags = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
        ours = words[: words.index("--")] if "--" in words else words
        given = {word.partition("=")[0] for word in ours if re.match(r"--[\w-]+(=|$)", word)}
        assert given <= flags | {"--help"}, line
