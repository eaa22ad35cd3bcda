"""`peers`, `doctor` and the log: what an operator sees."""

import json
import re
import shlex
import signal
from pathlib import Path

from harness.admin import check_as
from harness.dags import MEBIBYTE, Dag, write_noise
from harness.programs import DAGFERRY, LOOPBACK, Background
from harness.scenes import FROZEN_CAUSE, start_trio

NASTY_NAME = 'a\x1b[2Jb\nlevel=error message="forged"'


def test_a_frozen_a_paused_and_a_healthy_peer_are_told_apart(new_repo):
    trio = start_trio(new_repo)
    table = trio.repo.run("peers").text.splitlines()
    listed = {one["peer"]: one for one in trio.repo.run("peers", "--json").lines}
    assert trio.frozen.peer in table[1], "the trouble comes first"
    for puller, condition, cause in [
        (trio.frozen, "stalled", FROZEN_CAUSE),
        (trio.paused, "paused", "the peer has paused it"),
        (trio.healthy, "moving", "rate limit|reading or writing|as fast as"),
    ]:
        (row,) = (line for line in table if line.startswith(puller.peer))
        assert row.split()[1] == listed[puller.peer]["condition"] == condition
        assert re.search(cause, row)
        check_as("Peer", listed[puller.peer])

        shown = trio.repo.run("transfers", "show", puller.transfer[:8]).text
        assert re.search(f"Condition +{condition}\nWaiting on +\\w+: .*({cause})", shown)
        assert re.search("Next +.*with no progress, it fails in (59 min|1 h)", shown)
        assert "TransferInitiated" in shown
        assert puller.transfer in trio.repo.run("peers", puller.peer[-8:]).text
        assert [one["id"] for one in trio.repo.transfers("--condition", condition)] == [
            puller.transfer
        ]

    (request,) = listed[trio.paused.peer]["incoming"]
    assert (request["state"], request["transfer"]) == ("paused", trio.paused.transfer)
    assert "give more of it" in trio.repo.run("peers", "12D3", expect=2).stderr

    warning, done = trio.repo.run("doctor", "--json").lines
    assert (warning["code"], trio.frozen.peer in warning["message"]) == ("stalled_peer", True)
    assert (done["faults"], done["warnings"]) == (0, 1)

    trio.frozen.command.process.send_signal(signal.SIGCONT)
    trio.admin.until(f"peers/{trio.frozen.peer}", lambda peer: peer["condition"] == "moving")


def test_a_frozen_source_shows_at_the_receiver(sender, receiver):
    server = sender.serve(write_noise(Path("data"), 64 * MEBIBYTE), "--limit-rate", "256KiB")
    receiver.start("get", server.root, "--from", server.address, "-o", "copy")
    receiver.until_transfer(lambda one: one["bytes"])
    server.process.send_signal(signal.SIGSTOP)
    stalled = receiver.until_transfer(lambda one: one["condition"] == "stalled")
    assert stalled["cause"].startswith("the peer has sent nothing for")
    assert stalled["next"].startswith("unless data moves, it restarts in")


def test_doctor_names_a_changed_source_and_exits_1(sender):
    source = write_noise(Path("shared/data"), 3 * MEBIBYTE)
    root = sender.run("add", "shared").text
    source.touch()
    assert sender.run("doctor").text.endswith("all is well.")

    write_noise(source, 3 * MEBIBYTE, seed=1)
    report = sender.run("doctor", expect=1).text
    assert f"'{source.resolve()}' was changed, which costs the root {root} 3 blocks" in report
    assert f"'dagferry rm {root}'" in report
    sender.run("rm", root)
    sender.run("doctor")


def test_doctor_names_a_lost_pack_a_low_disk_and_a_missing_daemon(sender, receiver):
    server = sender.serve(write_noise(Path("data"), 3 * MEBIBYTE))
    receiver.run("add", "--copy", "data")
    daemon = receiver.serve("--min-free", "1000TiB")

    def codes(expect):
        return [
            one.get("code") for one in receiver.run("doctor", "--json", expect=expect).lines[:-1]
        ]

    assert codes(1) == ["no_space"]
    server.stop()
    receiver.run("get", str(Dag().add(b"x")), "--from", server.address, "--detach")
    daemon.stop()
    assert codes(0) == ["no_daemon"]
    next((receiver.path / "packs").iterdir()).unlink()
    assert codes(1) == ["corrupt_pack", "incomplete_root", "lost_attributes", "no_daemon"]


def test_the_log_is_structured_and_names_stay_text(sender, receiver):
    Path(NASTY_NAME).write_text("x")
    Path('say "hi" a=b').write_text("y")
    server = receiver.serve("--accept-push", "any", "--inbox", "inbox")
    for name in (NASTY_NAME, 'say "hi" a=b'):
        sender.push(name, server.address)
    sender.get(str(Dag().add(b"absent")), server.address, expect=1)
    pushed = receiver.transfers()[0]
    assert pushed["name"] == NASTY_NAME
    shown = receiver.run("transfers", "show", pushed["id"]).text
    assert "a\\x1b[2Jb\\nlevel" in shown
    receiver.until_transfer(lambda one: one["finished"])

    log = server.stop().stderr
    assert "\x1b" not in log + shown
    lines = [dict(field.split("=", 1) for field in shlex.split(line)) for line in log.splitlines()]
    assert all(list(line)[:3] == ["time", "level", "message"] for line in lines)
    assert any(line["message"].endswith('/say "hi" a=b\'') for line in lines)
    ended = [
        (line["level"], line["message"]) for line in lines if line.get("event") == "CleanupComplete"
    ]
    assert ended == [("info", "transfer completed")] * 2 + [("error", "transfer failed")]


def test_log_levels_and_json(sender, new_repo):
    Path("data").write_text("x")
    for level, wanted in [("debug", {"debug", "info"}), ("info", {"info"}), ("warn", set())]:
        server = sender.serve("data", "--log-level", level, "--log-format", "json")
        new_repo().get(server.root, server.address, "-o", level)
        sender.until_transfer(lambda one: one["finished"])
        assert {json.loads(line)["level"] for line in server.stop().stderr.splitlines()} == wanted


def test_a_log_that_nobody_reads_holds_up_neither_transfers_nor_the_exit(sender, new_repo, cleanup):
    Path("data").write_text("x")
    serve = (
        f"{DAGFERRY} serve data --repo {sender.path} --listen {LOOPBACK} --json --log-level debug"
    )
    fill = "mkfifo log; exec 9<>log; dd if=/dev/zero of=log bs=4096 oflag=nonblock 2>/dev/null"
    server = cleanup.enter_context(
        Background(["bash", "-c", f"{fill}; exec {serve} 2>log"])
    ).until_ready()
    assert new_repo().get(server.root, server.address, "-o", "copy")["status"] == "completed"
    assert server.stop(signal.SIGTERM).code == 0
