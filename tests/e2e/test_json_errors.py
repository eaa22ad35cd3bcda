"""With --json, a command that fails ends with a line that gives the error."""

import os
import signal
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE, write_noise
from harness.programs import LOOPBACK

CID = "bafkreifzjut3te2nhyekklss27nh3k72ysco7y32koao5eei66wof36n5e"
ADDRESS = "/ip4/127.0.0.1/tcp/1/p2p/12D3KooWD3eckifWpRn9wQpMG9R9hX3sD158z7EqHWmweQAJU5SA"
TRANSFERS = [f"get {CID} --from {ADDRESS}", f"push {CID} --to {ADDRESS}", f"export {CID} -o out"]
OTHERS = [f"serve --listen {LOOPBACK}", "add x", "ls", f"rm {CID}", "gc", "verify", "doctor"]
OTHERS += ["id", "peers", "transfers"]


def error_code(repo, line, expect):
    """Checks the last line's shape, and that it says what standard error says."""
    finished = repo.run(*line.split(), "--json", expect=expect)
    last = finished.done
    assert last["error"]["message"] in finished.stderr, line
    assert sum(bool(one.get("error")) for one in finished.lines) == 1, line
    if line.split()[0] in ("get", "push", "export"):
        assert (last["event"], last["status"]) == ("done", "failed"), line
    else:
        assert last["event"] == "error", line
    return last["error"]["code"]


def test_wrong_usage(sender):
    lines = [f"{line} --nonsense" for line in TRANSFERS + OTHERS]
    lines += ["nonsense", "get", "get no-cid --from x", "rm", f"export {CID} --car -"]
    for line in [*lines, "transfers pause", "serve --limit-rate fast", "--config absent"]:
        assert error_code(sender, line, 2) == "invalid_argument"


def test_a_bad_configuration(sender):
    sender.path.mkdir()
    (sender.path / "config.toml").write_text("not toml")
    for line in TRANSFERS + OTHERS:
        assert error_code(sender, line, 2) == "invalid_argument"


def test_a_repo_that_cannot_be_opened(sender):
    sender.path.write_text("a file")
    for line in TRANSFERS + OTHERS:
        assert error_code(sender, line, 1)


@pytest.mark.parametrize("through_owner", [False, True])
def test_a_failure_of_the_command_itself(sender, through_owner):
    if through_owner:
        sender.serve()
    lines = ["add absent", f"ls {CID}", f"rm {CID}", f"verify {CID}", "id --import absent"]
    lines += ["transfers show nothing", f"serve absent --listen {LOOPBACK}"]
    for line in [*lines, f"export {CID} -o out"]:
        assert error_code(sender, line, 1) == "not_found", line
    assert error_code(sender, f"id {ADDRESS}", 1) == "unreachable"


def test_verify_gives_an_error_for_the_faults_that_it_finds(sender):
    sender.run("add", write_noise(Path("data"), 100))
    Path("data").write_text("changed")
    last = sender.run("verify", "--json", expect=1).done
    assert (last["event"], last["faults"] > 0, bool(last["error"]["message"])) == (
        "done",
        True,
        True,
    )


@pytest.mark.parametrize("through_owner", [False, True])
@pytest.mark.parametrize("words", [["add", "-"], ["serve", "-", "--listen", LOOPBACK]])
def test_an_interruption(sender, words, through_owner):
    if through_owner:
        sender.serve()
    command = sender.start(*words)
    # This returns only once the command reads.
    command.tell("x" * MEBIBYTE)
    assert command.stop().code == 130
    assert command.expect("error")["error"]["code"] == "interrupted"


def test_a_second_signal_while_the_owner_is_suspended(sender):
    owner = sender.serve()
    command = sender.start("add", "-")
    command.tell("x" * MEBIBYTE)
    os.kill(owner.process.pid, signal.SIGSTOP)
    os.waitpid(owner.process.pid, os.WUNTRACED)
    command.process.send_signal(signal.SIGINT)
    command.process.send_signal(signal.SIGTERM)
    assert command.expect("error")["error"]["code"] == "interrupted"
    assert command.process.wait() == 130


def test_a_serve_that_is_killed_in_the_middle_of_an_input(sender):
    owner = sender.serve()
    command = sender.start("add", "-")
    command.tell("x" * MEBIBYTE)
    owner.stop(signal.SIGKILL)
    assert command.expect("error")["error"]["code"] == "repo_in_use"
    assert command.wait().code == 1
