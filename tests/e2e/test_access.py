"""Who may fetch and push, how much, and how fast."""

import os
import signal
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE, Dag, write_noise
from harness.programs import DAGFERRY, LOOPBACK, assert_same_tree

PROTOCOLS = ["auto", "data-transfer", "filecoin", "graphsync"]
TOKEN = "s3cret-t0ken"


@pytest.fixture
def data(cleanup):
    return write_noise(Path("data"), 3 * MEBIBYTE)


@pytest.fixture
def stranger(new_repo):
    return new_repo()


def assert_gets_no_block(repo, server, reason, *words):
    for protocol in PROTOCOLS:
        done = repo.get(server.root, server.address, "--protocol", protocol, *words, expect=1)
        assert (done["error"]["code"], done["blocks"]) == ("rejected", 0)
        assert "access denied" in done["error"]["message"]
        assert protocol != "data-transfer" or reason in done["error"]["message"]
        assert done["wire_bytes"] < 8192


def test_only_an_allowed_peer_gets_a_block(sender, receiver, stranger, new_repo, data):
    server = sender.serve(data, "--allow", receiver.run("id").text, "--accept-push", "any")
    assert_gets_no_block(stranger, server, "is not on the allow-list")
    assert stranger.push(data, server.address, expect=1)["error"]["code"] == "rejected"
    assert sender.transfers() == []
    for protocol in PROTOCOLS:
        receiver.get(server.root, server.address, "--protocol", protocol, "-o", "copy")
        assert_same_tree(data, Path("copy"))
        Path("copy").unlink()
    log = server.stop().stderr
    assert log.count(f'message="access refused" peer={stranger.run("id").text}') == 1


def test_a_token_opens_the_door_and_shows_nowhere(sender, receiver, stranger, data):
    Path("tokens").write_text(f"\ufeff# the old one\r\nretired\r\n\r\n  {TOKEN}  \r\n")
    Path("wrong").write_text(TOKEN + "x")
    server = sender.serve(
        data, "--token-file", "tokens", "--accept-push", "any", "--log-level", "debug"
    )
    assert_gets_no_block(stranger, server, "presented no token")
    assert_gets_no_block(stranger, server, "presented a wrong token", "--token-file", "wrong")
    assert stranger.push(data, server.address, expect=1)["error"]["code"] == "rejected"

    # The variable is the command's own, although the daemon runs it.
    daemon = receiver.serve("--log-level", "debug")
    environment = {**os.environ, "DAGFERRY_TOKEN": TOKEN}
    receiver.get(server.root, server.address, "-o", "copy", env=environment)
    assert_same_tree(data, Path("copy"))
    receiver.push("wrong", server.address, env=environment)
    shown = [
        repo.run("transfers", "show", "--older-than", "0s", *form).text
        for repo in (sender, receiver)
        for form in ([], ["--json"])
    ]
    assert all("CleanupComplete" in text for text in shown)
    assert TOKEN not in "".join([*shown, server.stop().stderr, daemon.stop().stderr])


def test_a_named_peer_needs_no_token_and_a_named_pusher_may_not_fetch(
    sender, receiver, stranger, data
):
    Path("tokens").write_text(TOKEN)
    rules = ["--allow", receiver.run("id").text, "--accept-push", stranger.run("id").text]
    server = sender.serve(data, "--token-file", "tokens", *rules)
    receiver.get(server.root, server.address, "-o", "copy")
    stranger.push("tokens", server.address)
    assert_gets_no_block(stranger, server, "presented no token")


def test_a_source_of_tokens_that_has_none_opens_nothing(sender, data):
    Path("empty").write_text("# none yet\n")
    Path("spaced").write_text(f"\n\nBearer {TOKEN}\n")
    serve = ["serve", data, "--listen", LOOPBACK]
    assert "empty has no token" in sender.run(*serve, "--token-file", "empty", expect=2).stderr
    assert "No such file" in sender.run(*serve, "--token-file", "absent", expect=1).stderr
    assert "has no token" in sender.run(*serve, env={"DAGFERRY_TOKEN": ""}, expect=2).stderr
    refused = sender.run(*serve, "--token-file", "spaced", expect=2).stderr
    assert "spaced, line 3" in refused
    assert TOKEN not in refused


def test_what_was_only_fetched_is_served_by_no_route(sender, receiver, stranger, data):
    source = sender.serve(data)
    server = receiver.serve()
    receiver.get(source.root, source.address, "-o", "copy")
    leaf = Dag().add(data.read_bytes()[:MEBIBYTE])
    for target in (source.root, str(leaf)):
        for protocol in PROTOCOLS:
            assert (
                stranger.get(target, server.address, "--protocol", protocol, expect=1)["blocks"]
                == 0
            )


@pytest.mark.parametrize("protocol", ["data-transfer", "graphsync"])
def test_sighup_ends_what_the_new_rules_forbid(sender, receiver, stranger, protocol):
    data = write_noise(Path("data"), 32 * MEBIBYTE)
    peers = [repo.run("id").text for repo in (receiver, stranger)]
    config = Path("serve.toml")
    config.write_text(f'allow = {peers}\nlimit-rate = "256KiB"')
    server = sender.serve(data, "--config", config)
    kept, ended = (
        repo.start("get", server.root, "--from", server.address, "-o", peer, "--protocol", protocol)
        for repo, peer in zip((receiver, stranger), peers, strict=True)
    )
    for command in (kept, ended):
        command.expect("progress", lambda line: line["bytes"])

    config.write_text(f'allow = {peers[:1]}\nlimit-rate = "256KiB"')
    server.process.send_signal(signal.SIGHUP)
    assert "is not on the allow-list" in ended.expect("done")["error"]["message"]

    config.write_text(f"alow = {peers}")
    server.process.send_signal(signal.SIGHUP)
    server.until_logged("reload failed.*line 1: there is no key 'alow'")
    assert (
        stranger.get(server.root, server.address, "-o", peers[1], expect=1)["error"]["code"]
        == "rejected"
    )

    config.write_text(f"allow = {peers[:1]}")
    server.process.send_signal(signal.SIGHUP)
    done = kept.expect("done")
    assert (done["status"], done["restarts"]) == ("completed", 0)


def test_sighup_reaches_a_serve_that_another_process_runs(sender, receiver, stranger, data):
    source = stranger.serve(write_noise(Path("other"), 64 * MEBIBYTE, seed=1))
    sender.start(
        "get", source.root, "--from", source.address, "-o", "slow", "--limit-rate", "1KiB"
    ).expect("progress")
    Path("tokens").write_text("first")
    server = sender.serve(data, "--token-file", "tokens")
    Path("tokens").write_text("second")
    receiver.get(server.root, server.address, "--token-file", "tokens", expect=1)
    server.process.send_signal(signal.SIGHUP)
    server.until_logged("reloaded")
    receiver.get(server.root, server.address, "--token-file", "tokens")


def lying_tree():
    """Its links claim little, so that the quota strikes part of the way through."""
    dag = Dag()
    files = [(b"%02d" % at, dag.add(bytes([at]) * MEBIBYTE)) for at in range(12)]
    inner = dag.folder((b"-link", dag.symlink(b"00")), (b"-sub", dag.folder(files[0])), *files)
    return dag.car(Path("tree.car"), dag.folder((b"inner", inner)))


def bomb():
    dag = Dag()
    top = dag.add(b"x" * 65536)
    for _ in range(30):
        top = dag.folder((b"a", top), (b"b", top))
    return dag.car(Path("bomb.car"), top)


@pytest.mark.parametrize("inbox", [[], ["--inbox", "inbox"]], ids=["repo", "inbox"])
@pytest.mark.parametrize(
    "make",
    [lambda: write_noise(Path("big"), 9 * MEBIBYTE), lying_tree, bomb],
    ids=["file", "tree", "bomb"],
)
def test_a_push_past_its_quota_fails_and_leaves_nothing_once_collected(
    sender, receiver, inbox, make
):
    server = receiver.serve("--accept-push", "any", "--push-quota", "8MiB", *inbox)
    source = make()
    for _ in range(2):
        error = sender.push(source, server.address, expect=1)["error"]
        assert (error["code"], "larger than the quota of 8.0 MiB" in error["message"]) == (
            "limit",
            True,
        )
    failed = receiver.until_transfer(lambda one: one["finished"])
    assert (failed["status"], failed["error"]["code"]) == ("Failed", "limit")
    assert receiver.run("doctor", "--json").lines[0]["code"] == "abandoned_push"

    assert receiver.run("gc", "--json").done["pushes"] == 1
    assert receiver.run("ls").text == ""
    assert [*(receiver.path / "packs").iterdir(), *Path().glob("inbox/*")] == []
    assert "not found" in receiver.run("export", failed["root"], "--car", "x", expect=1).stderr
    assert (
        sender.push(write_noise(Path("small"), 7 * MEBIBYTE), server.address)["status"]
        == "completed"
    )


def test_gc_spares_what_a_user_did_in_a_failed_pushs_folder(sender, receiver):
    server = receiver.serve("--accept-push", "any", "--push-quota", "8MiB", "--inbox", "inbox")
    sender.push(lying_tree(), server.address, expect=1)
    receiver.until_transfer(lambda one: one["finished"])
    (inner,) = Path("inbox").glob(".incoming-*/inner")
    (inner / "mine").write_text("new")
    (inner / "my-link").symlink_to("mine")
    (inner / "01").write_text("edited")
    receiver.run("add", inner / "02")
    receiver.run("gc")
    assert sorted(os.listdir(inner)) == ["01", "02", "mine", "my-link"]


@pytest.mark.parametrize("size_is_known", [True, False], ids=["known size", "false sizes"])
def test_the_floor_stops_a_push_before_the_disk_is_full(in_namespace, size_is_known):
    dag = Dag()
    files = ((b"%02d" % at, dag.add(bytes([at]) * MEBIBYTE)) for at in range(40))
    if size_is_known:
        write_noise(Path("big"), 40 * MEBIBYTE)
    else:
        dag.car(Path("big"), dag.folder((b"inner", dag.folder(*files))))
    finished = in_namespace(f"""
        mkdir small && mount -t tmpfs -o size=48m none small
        exec 3< <({DAGFERRY} serve --repo small/repo --listen {LOOPBACK} --accept-push any \\
                  --inbox small/inbox --min-free 24MiB)
        read -r _ _ _ _ address < <(grep -m1 'dagferry push' <&3)
        {DAGFERRY} push big --to $address --repo sender --json | tail -1
        {DAGFERRY} transfers --repo small/repo --json
        df --output=avail -B1M small | tail -1
    """)
    pushed, received, free_mebibytes = finished.lines
    assert "its disk is full" in pushed["error"]["message"]
    assert "the free-space floor (--min-free) is 24.0 MiB" in received["error"]["message"]
    assert free_mebibytes >= 40 if size_is_known else 20 <= free_mebibytes <= 26


@pytest.mark.parametrize("push", [False, True], ids=["pull", "push"])
@pytest.mark.parametrize("at_server", [False, True], ids=["ours", "theirs"])
def test_a_rate_limit_is_no_stall_on_either_side(sender, receiver, push, at_server):
    # Each interval moves less than the monitors want.
    strict = ["--stall-interval", "2s", "--stall-min-bytes", "1MiB"]
    limit = ["--limit-rate", "200KiB"]
    data = write_noise(Path("data"), MEBIBYTE + 1)
    offer = ["--accept-push", "any"] if push else [data]
    server = sender.serve(*offer, *strict, *(limit if at_server else []))
    words = [*strict, *([] if at_server else limit)]
    done = (
        receiver.push(data, server.address, *words)
        if push
        else receiver.get(server.root, server.address, *words)
    )
    assert (done["status"], done["restarts"]) == ("completed", 0)
    assert sender.transfers()[0]["restarts"] == 0
