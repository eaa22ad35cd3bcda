"""Runs a manual's examples as they stand, on a network of their own."""

import re
import sys
from collections.abc import Callable
from pathlib import Path

from harness.programs import DAGFERRY, LOOPBACK, Repo, assert_same_tree

# Building and installing have tests of their own.
COMMAND = re.compile(r"^(?:dagferry|curl|openssl) .*", re.MULTILINE)

# `serve` or `send` runs in the background, as in another terminal, and later lines use its address.
STAGE = f"""
    export HOME=$PWD/home
    start() {{
        exec {{ready}}< <({DAGFERRY} --repo "$@" --json)
        read -r line <&$ready
        ADDRESS=$(grep -o '/ip4/127[^"]*' <<<"$line" | head -1)
        TICKET=$(sed 's/.*"ticket":"\\([^"]*\\).*/\\1/' <<<"$line")
        [ -n "$ADDRESS" ]
    }}
    dagferry() {{
        case $1 in
            serve | send) start server "$@" ;;
            relay) start relay "$@" && RELAY_ADDRESS=$ADDRESS ;;
            *) {DAGFERRY} --repo client "$@" ;;
        esac
    }}
    # The stream of events has no end.
    curl() {{
        if [[ $* != */events ]]; then command curl -sSf "$@"; return; fi
        command curl -sf --max-time 1 "$@" || [ $? = 28 ]
    }}
    PEER_ID=$(dagferry id) CID=$({DAGFERRY} --repo far add ~/photos) REPO=far
    NEW_CID=$CID
    start other serve ~/photos --listen {LOOPBACK} --gateway 127.0.0.1:5000
    OTHER_ADDRESS=$ADDRESS
"""
# A delegated router, whose only answer is a file.
ROUTER = f"""
    mkdir -p routing/v1/providers
    printf '{{"Schema":"peer","ID":"%s","Addrs":["%s"]}}' "${{OTHER_ADDRESS##*/}}" \\
        "${{OTHER_ADDRESS%/p2p/*}}" >routing/v1/providers/$CID
    exec {{router}}< <({sys.executable} -uc 'import http.server as web
web.SimpleHTTPRequestHandler.extensions_map[""] = "application/x-ndjson"
web.test(web.SimpleHTTPRequestHandler, bind="127.0.0.1", port=5001)')
    read -r <&$router
    export DAGFERRY_ROUTER=http://127.0.0.1:5001
"""
WITHOUT_A_SERVER = f"start far serve --listen {LOOPBACK} --admin 127.0.0.1:4011\n"


def pages(project: Path) -> list[Path]:
    return [project / "README.md", *sorted(project.glob("docs/**/*.md"))]


def examples(project: Path, language: str) -> dict[str, str]:
    """The code blocks of one language, by page and number."""
    return {
        f"{page.stem}-{number}": text
        for page in pages(project)
        for number, text in enumerate(
            re.findall(f"```{language}\n(.*?)```", page.read_text(), re.S)
        )
        if language != "sh" or COMMAND.search(text)
    }


def check_commands(in_namespace: Callable[[str], object], text: str) -> None:
    photos = Path("home/photos")
    (photos / "2026").mkdir(parents=True)
    (photos / "2026/first.jpg").write_text("a picture")
    lines = "\n".join(COMMAND.findall(text.replace("\\\n", " ")))
    lines = lines.replace("https://GATEWAY", "http://127.0.0.1:5000")
    lines = lines.replace("SENDER_ID", f"$({DAGFERRY} --repo server id)")
    lines = re.sub(r"\b(\w*CID|\w*ADDRESS|PEER_ID|REPO|TICKET)\b", r"$\1", lines)
    lines = re.sub(r"'(\S*\$\S*)'", r'"\1"', lines).replace("[--delete]", "--delete")
    if re.search(r"^dagferry ls \$TICKET", lines, re.MULTILINE):
        lines = "dagferry send ~/photos\n" + lines
    if re.search(r"^dagferry get \$CID -o", lines, re.MULTILINE):
        lines = ROUTER + lines
    in_namespace(STAGE + ("" if "dagferry serve" in lines else WITHOUT_A_SERVER) + lines)
    if "-o photos" in lines or "makes ./photos" in lines:
        assert_same_tree(photos, Path("photos"))
    if "--inbox" in lines:
        assert_same_tree(photos, Path("home/inbox/photos"))


def check_settings(repo: Repo, text: str) -> None:
    Path("settings.toml").write_text(text.replace("12D3KooW...", repo.run("id").text))
    assert repo.run("--config", "settings.toml", "id").text.startswith("12D3")


def flags_in(text: str) -> set[str]:
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*[a-z]", text))


def flags_of_the_program(repo: Repo) -> set[str]:
    overview = repo.run("--help").text
    commands = re.findall(r"^  (\w+) ", overview.partition("Subcommands:")[2], re.MULTILINE)
    assert "get" in commands, overview
    return flags_in(overview + "".join(repo.run(one, "--help").text for one in commands))
