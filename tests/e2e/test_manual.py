"""The manual says what the program does, and its links lead somewhere."""

import re

import pytest

import report
from harness import manual
from harness.programs import ROOT, run

COMMANDS = manual.examples(ROOT, "sh")
SETTINGS = manual.examples(ROOT, "toml")


@pytest.mark.parametrize("name", COMMANDS)
def test_commands(in_namespace, name):
    manual.check_commands(in_namespace, COMMANDS[name])


@pytest.mark.parametrize("name", SETTINGS)
def test_settings(sender, name):
    manual.check_settings(sender, SETTINGS[name])


@pytest.mark.parametrize(
    "page", [*manual.pages(ROOT), ROOT / "CHANGELOG.md"], ids=lambda page: page.name
)
def test_links(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings]


def test_the_readme_links_to_every_page():
    readme, *others = manual.pages(ROOT)
    names = [str(page.relative_to(ROOT)) for page in others]
    assert [name for name in names if f"]({name})" not in readme.read_text()] == []


def test_the_reference_has_every_flag(sender):
    reference = "".join(page.read_text() for page in ROOT.glob("docs/reference/*.md"))
    assert manual.flags_of_the_program(sender) - manual.flags_in(reference) == set()


def test_the_performance_tables_show_the_recorded_results():
    page = report.PAGE.read_text()
    assert report.with_tables(page, report.read_records()) == page


def test_comments_name_only_pages_that_exist():
    folders = ("app", "include", "scripts", "src", "tests")
    said = run("grep", "-rhoIE", r"docs/[a-z/-]+\.md", *folders, cwd=ROOT).text
    assert [name for name in set(said.split()) if not (ROOT / name).exists()] == []
