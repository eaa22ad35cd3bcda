"""Pipes between commands on one repo, whichever of them owns it, and pipes that close."""

import json
import os
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE, write_noise
from harness.programs import DAGFERRY, GATEWAY, PATIENCE_SECONDS, run
from harness.secrets import make_certificate

PIPE = subprocess.PIPE


@pytest.fixture
def data(cleanup):
    """More than all the buffers between two commands hold."""
    return write_noise(Path("data"), 6 * MEBIBYTE)


@pytest.fixture
def root(sender, data):
    return sender.run("add", data).text


@pytest.fixture
def start(sender, cleanup):
    def start(*words, stdin=subprocess.DEVNULL, stdout=PIPE):
        words = [str(word) for word in sender.words(*words)]
        child = subprocess.Popen(words, stdin=stdin, stdout=stdout, stderr=PIPE)
        cleanup.enter_context(child)
        cleanup.callback(child.kill)
        return child

    return start


@pytest.fixture
def start_owner(sender, start):
    def start_owner(*words, **streams):
        child = start(*words, **streams)
        give_up_at = time.monotonic() + PATIENCE_SECONDS
        while not (sender.path / "control.sock").exists():
            assert child.poll() is None and time.monotonic() < give_up_at
            time.sleep(0.005)
        return child

    return start_owner


def output_of(child):
    """The rest of it, of a command that succeeds."""
    output = child.stdout.read() if child.stdout else b""
    assert child.wait(PATIENCE_SECONDS) == 0, child.stderr.read()
    return output


def end_owner(owner, how):
    """`owner` is an `add -`, which owns the repo for as long as its input is open."""
    if how == "finishes":
        owner.stdin.close()
    else:
        owner.send_signal(signal.SIGKILL if how == "is killed" else signal.SIGINT)
    owner.wait(PATIENCE_SECONDS)


@pytest.mark.parametrize("form", ["--car", "-o"])
@pytest.mark.parametrize("owner", ["writer", "reader", "serve"])
def test_export_pipes_into_add_whichever_owns_the_repo(
    sender, root, start, start_owner, owner, form
):
    reading_end, writing_end = os.pipe()
    commands = [
        (["export", root, form, "-"], {"stdout": writing_end}),
        (["add", "-"], {"stdin": reading_end}),
    ]
    if owner == "reader":
        commands.reverse()
    if owner == "serve":
        sender.serve()
    children = [start_owner(*words, **streams) for words, streams in commands]
    os.close(reading_end)
    os.close(writing_end)
    assert b"".join(output_of(child) for child in children).decode().strip() == root


def test_an_owner_exits_while_the_pipe_that_it_wrote_to_is_still_open(
    root, data, start, start_owner
):
    reading_end, writing_end = os.pipe()
    first = start_owner("export", root, "-o", "-", "--bytes", "0:2999999", stdout=writing_end)
    adding = start("add", "-", stdin=reading_end)
    output_of(first)
    output_of(start("export", root, "-o", "-", "--bytes", "3000000:*", stdout=writing_end))
    os.close(reading_end)
    os.close(writing_end)
    assert output_of(adding).decode().strip() == root


@pytest.mark.parametrize("how", ["finishes", "is interrupted", "is killed"])
def test_an_output_goes_on_where_it_was_when_the_owner_leaves(root, data, start, start_owner, how):
    owner = start_owner("add", "-", stdin=PIPE)
    client = start("export", root, "-o", "-")
    first = client.stdout.read(100_000)
    end_owner(owner, how)
    assert first + output_of(client) == data.read_bytes()


@pytest.mark.parametrize("how", ["finishes", "is killed"])
def test_an_input_goes_on_where_it_was_when_the_owner_leaves(root, data, start, start_owner, how):
    owner = start_owner("add", "-", stdin=PIPE)
    client = start("add", "-", stdin=PIPE)
    client.stdin.write(data.read_bytes()[: 3 * MEBIBYTE])
    end_owner(owner, how)
    client.stdin.write(data.read_bytes()[3 * MEBIBYTE :])
    client.stdin.close()
    assert output_of(client).decode().strip() == root


def test_an_output_that_would_go_on_with_other_bytes_fails(sender, receiver, start, start_owner):
    for name in "ab":
        write_noise(Path("tree", name), 4 * MEBIBYTE + ord(name))
    Path("tree/a").write_bytes(whole := Path("tree/a").read_bytes()[::-1])
    root = sender.run("add", "tree").text
    Path("tree/a").unlink()
    owner = start_owner("add", "-", stdin=PIPE)
    client = start("export", root, "--car", "-")
    client.stdout.read(100_000)
    # This fills the gap that the CAR has already passed.
    sender.run("add", "-", input=whole)
    end_owner(owner, "finishes")
    client.stdout.read()
    assert client.wait() == 1
    assert b"other bytes than before" in client.stderr.read()


@pytest.mark.parametrize(
    ("line", "code"),
    [("ls ROOT", 0), ("diff empty ROOT", 1), ("export ROOT -o empty --update --dry-run", 0)],
)
def test_a_long_listing_has_each_line_once_when_the_owner_leaves(
    sender, start, start_owner, line, code
):
    Path("empty").mkdir()
    Path("many").mkdir()
    for number in range(5000):
        Path("many", f"{number:0250}").touch()
    root = sender.run("add", "many").text
    words = line.replace("ROOT", root).split()
    whole = sender.run(*words, expect=code)
    owner = start_owner("add", "-", stdin=PIPE)
    client = start(*words)
    first = client.stdout.readline()
    end_owner(owner, "finishes")
    assert first + client.stdout.read() == whole.stdout
    assert client.wait(PATIENCE_SECONDS) == code
    assert b"dagferry:" not in client.stderr.read()


def test_a_long_event_is_whole_when_the_owner_leaves(sender, start, start_owner):
    Path("empty").mkdir()
    Path("many").mkdir()
    for number in range(5000):
        Path("many", f"{number:0250}").touch()
    root = sender.run("add", "many").text
    owner = start_owner("add", "-", stdin=PIPE)
    client = start("export", root, "-o", "empty", "--update", "--dry-run", "--json")
    first = b""
    while b'"changes"' not in first:
        first += (piece := client.stdout.read1())
        assert piece
    end_owner(owner, "finishes")
    events = [json.loads(line) for line in (first + output_of(client)).splitlines()]
    assert [len(one["changes"]) for one in events if one["event"] == "done"] == [5000]


@pytest.mark.parametrize("first", ["writer", "reader"])
def test_a_fifo_joins_two_commands_in_either_order(root, start, start_owner, first):
    os.mkfifo("fifo")
    if first == "reader":
        adding = start_owner("add", "fifo")
    exporting = start("export", root, "--car", "fifo")
    if first == "writer":
        # It starts its second thread just before it first looks for its reader.
        while len(os.listdir(f"/proc/{exporting.pid}/task")) < 2:
            assert exporting.poll() is None
        adding = start("add", "fifo")
    output_of(exporting)
    assert output_of(adding).decode().strip() == root


def test_other_commands_finish_in_the_middle_of_a_pipe(sender, root, data, start_owner):
    adding = start_owner("add", "-", stdin=PIPE)
    adding.stdin.write(data.read_bytes()[: 3 * MEBIBYTE])
    for words in (["gc"], ["verify"], ["doctor"], ["rm", root], ["gc"], ["ls"]):
        sender.run(*words)
    adding.stdin.write(data.read_bytes()[3 * MEBIBYTE :])
    adding.stdin.close()
    assert output_of(adding).decode().strip() == root
    assert sender.run("export", root, "-o", "-").stdout == data.read_bytes()


def test_a_pipe_feeds_serve_and_push(sender, receiver, new_repo, root, start, start_owner):
    taker = receiver.serve("--accept-push", "any")
    exporting = start_owner("export", root, "--car", "-")
    pushing = start("push", "-", "--to", taker.address, stdin=exporting.stdout)
    assert output_of(pushing).decode().strip() == root

    assert exporting.wait() == 0
    exporting = start_owner("export", root, "--car", "-")
    source = exporting.stdout.fileno()
    server = sender.serve(f"/dev/fd/{source}", pass_fds=[source])
    assert exporting.wait() == 0
    assert new_repo().get(root, server.address, "-o", "out")["status"] == "completed"


@pytest.mark.parametrize("peers", [1, 2])
def test_a_stream_that_nobody_reads_holds_up_no_other_fetch(new_repo, start, start_owner, peers):
    # More than a connection's window.
    files = [write_noise(Path(str(seed)), 40 * MEBIBYTE, seed) for seed in range(2)]
    servers = [new_repo().serve(*files) for _ in range(peers)]
    sources = [word for server in servers for word in ("--from", server.address)]
    first, second = (root["cid"] for root in servers[0].ready["roots"])
    unread = start_owner("get", first, *sources, "-o", "-")
    beginning = unread.stdout.read(100)
    assert output_of(start("get", second, *sources, "-o", "-")) == files[1].read_bytes()
    assert beginning + output_of(unread) == files[0].read_bytes()


def test_a_token_from_a_pipe_outlasts_the_owner(sender, receiver, data, proxy, start, start_owner):
    Path("token").write_text("a-token-that-is-long-enough\n")
    server = receiver.serve(data, "--token-file", "token")
    held = proxy(server.address, 2 * MEBIBYTE)
    owner = start_owner("add", "-", stdin=PIPE)
    client = start("get", server.root, "--from", held.address, "--token-file", "-", stdin=PIPE)
    client.stdin.write(Path("token").read_bytes())
    client.stdin.close()
    held.until_holding()
    end_owner(owner, "finishes")
    held.release()
    output_of(client)


def test_a_tls_key_from_a_pipe_outlasts_the_owner(sender, start_owner):
    make_certificate("tls")
    key, writing_end = os.pipe()
    os.write(writing_end, Path("tls.key").read_bytes())
    os.close(writing_end)
    owner = start_owner("add", "-", stdin=PIPE)
    tls = ("--gateway-cert", "tls.crt", "--gateway-key", f"/dev/fd/{key}")
    server = sender.serve(*GATEWAY, *tls, pass_fds=[key])
    os.close(key)
    server.until_logged("message=serving")
    end_owner(owner, "finishes")
    server.until_logged("(?s)message=serving.*message=serving")


@pytest.mark.parametrize("through_owner", [False, True])
@pytest.mark.parametrize(
    "line",
    [
        "get ROOT --from ADDRESS -o -",
        "get ROOT --from ADDRESS -o out --json",
        "export ROOT --car -",
        "export ROOT --car /dev/fd/1",
        "ls",
        "ls ROOT --json",
        "id",
        "--help",
    ],
)
def test_a_closed_pipe_ends_a_command_quietly(
    sender, receiver, root, data, start, line, through_owner
):
    address = receiver.serve(data).address if "ADDRESS" in line else ""
    if through_owner:
        sender.serve()
    reading_end, writing_end = os.pipe()
    os.close(reading_end)
    child = start(
        *line.replace("ROOT", root).replace("ADDRESS", address).split(), stdout=writing_end
    )
    os.close(writing_end)
    assert (child.stderr.read(), child.wait()) == (b"", -signal.SIGPIPE)
    sender.run("doctor")


@pytest.mark.parametrize("through_owner", [False, True])
def test_head_takes_the_start_of_a_stream_and_a_full_disk_is_still_an_error(
    sender, root, data, through_owner
):
    if through_owner:
        sender.serve()
    export = shlex.join([str(DAGFERRY), "--repo", str(sender.path), "export", root, "-o", "-"])
    finished = run("bash", "-c", f"set -o pipefail; {export} | head -c 10", expect=141)
    assert (finished.stdout, finished.stderr) == (data.read_bytes()[:10], "")
    assert "No space left" in run("bash", "-c", f"{export} >/dev/full", expect=1).stderr
