"""The manual's examples, run as they stand, on a network of their own."""

import re
from pathlib import Path

import pytest

from harness.programs import DAGFERRY, LOOPBACK, ROOT, assert_same_tree

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Building and installing have tests of their own.
COMMAND = re.compile(r"^(?:dagferry|curl|openssl) .*", re.MULTILINE)


def examples(language):
    return [
        pytest.param(text, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, text in enumerate(
            re.findall(f"```{language}\n(.*?)```", page.read_text(), re.S)
        )
        if language != "sh" or COMMAND.search(text)
    ]


# `serve` runs in the background, as in another terminal, and later lines use its address.
STAGE = f"""
    export HOME=$PWD/home
    start() {{
        exec {{ready}}< <({DAGFERRY} --repo "$@" --json)
        ADDRESS=$(head -1 <&$ready | grep -o '/ip4/127[^"]*' | head -1)
    }}
    dagferry() {{
        if [ $1 = serve ]; then start server "$@"; else {DAGFERRY} --repo client "$@"; fi
    }}
    # The stream of events has no end.
    curl() {{ command curl -sf --max-time 1 "$@" || [[ $? = 28 && $* = */events ]]; }}
    PEER_ID=$(dagferry id) CID=$({DAGFERRY} --repo far add ~/photos) REPO=far
    NEW_CID=$CID
    start other serve ~/photos --listen {LOOPBACK} --gateway 127.0.0.1:5000
    OTHER_ADDRESS=$ADDRESS
"""
WITHOUT_A_SERVER = f"start far serve --listen {LOOPBACK} --admin 127.0.0.1:4011\n"


@pytest.mark.parametrize("text", examples("sh"))
def test_commands(in_namespace, text):
    photos = Path("home/photos")
    (photos / "2026").mkdir(parents=True)
    (photos / "2026/first.jpg").write_text("a picture")
    lines = "\n".join(COMMAND.findall(text)).replace("https://GATEWAY", "http://127.0.0.1:5000")
    lines = re.sub(r"\b(\w*CID|\w*ADDRESS|PEER_ID|REPO)\b", r"$\1", lines)
    lines = re.sub(r"'(\S*\$\S*)'", r'"\1"', lines)
    lines = lines.replace("[--delete]", "--delete").replace("[--dry-run]", "")
    in_namespace(STAGE + ("" if "dagferry serve" in lines else WITHOUT_A_SERVER) + lines)
    if "-o photos" in lines:
        assert_same_tree(photos, Path("photos"))
    if "--inbox" in lines:
        assert_same_tree(photos, Path("home/inbox/photos"))


@pytest.mark.parametrize("text", examples("toml"))
def test_settings(sender, text):
    Path("settings.toml").write_text(text.replace("12D3KooW...", sender.run("id").text))
    assert sender.run("--config", "settings.toml", "id").text.startswith("12D3")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings]
