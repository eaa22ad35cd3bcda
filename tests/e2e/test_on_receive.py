"""What becomes of a push once it is whole: its name, its folder, and --on-receive."""

import os
import signal
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE, Dag, write_noise
from harness.programs import assert_same_tree, until

INBOX = ("--accept-push", "any", "--inbox", "inbox")
NOTE = 'echo "$DAGFERRY_RECEIVED_ROOT $DAGFERRY_RECEIVED_FROM $DAGFERRY_RECEIVED_PATH" >> notes'


@pytest.fixture
def photos(cleanup):
    for seed in range(3):
        write_noise(Path("photos", str(seed)), MEBIBYTE, seed)
    return Path("photos")


def notes():
    return [line.split(" ", 2) for line in Path("notes").read_text().splitlines()]


def push_last(sender, server):
    """Commands run in order, so all the others have run once this one has."""
    root = sender.push("-", server.address, input=os.urandom(8))["root"]
    server.until_logged(f"--on-receive (has run|failed).*{root}")


def test_a_folder_has_its_name_only_when_it_is_whole(sender, receiver, proxy, photos):
    server = receiver.serve(*INBOX, "--on-receive", f"diff -r photos inbox/photos && {NOTE}")
    link = proxy(server.address, 5 * MEBIBYTE // 2, push=True)
    push = sender.start("push", photos, "--to", link.address)
    receiver.until_transfer(lambda one: one["bytes"] > MEBIBYTE)
    assert [name[0] for name in os.listdir("inbox")] == ["."]
    link.release()
    root = push.expect("done")["root"]
    assert os.listdir("inbox") == ["photos"]
    server.until_logged("--on-receive has run")
    assert notes() == [[root, sender.run("id").text, str(Path("inbox/photos").absolute())]]
    receiver.run("verify")


def test_a_push_that_lacks_blocks_gets_no_name_and_no_command_until_it_has_them(sender, receiver):
    dag = Dag()
    absent = dag.add(b"absent")
    root = dag.folder((b"a", dag.add(b"present")), (b"b", absent))
    server = receiver.serve(*INBOX, "--on-receive", NOTE)
    sender.push(dag.car(Path("tree.car"), root, without=[absent]), server.address, expect=3)
    push_last(sender, server)
    assert (Path("inbox/tree").exists(), len(notes())) == (False, 1)
    sender.push(dag.car(Path("tree.car"), root), server.address)
    push_last(sender, server)
    assert (sorted(os.listdir("inbox/tree")), notes()[1][0]) == (["a", "b"], str(root))


def test_a_name_stays_text_and_each_sender_has_a_folder(sender, receiver, new_repo):
    name = Path("""a'b" $(touch x) `touch y`; touch z""")
    name.write_text("text")
    server = receiver.serve(*INBOX, "--inbox-per-sender", "--on-receive", NOTE)
    senders = [sender, new_repo()]
    for one in senders:
        one.push(name, server.address)
    push_last(sender, server)
    for one, (_, peer, path) in zip(senders, notes(), strict=False):
        assert peer == one.run("id").text
        assert Path(path) == Path("inbox", peer, name).absolute()
        assert Path(path).read_text() == "text"
    assert not any(map(os.path.exists, "xyz"))


def test_the_same_push_counts_again_only_if_its_copy_was_taken_away(sender, receiver, photos):
    server = receiver.serve(*INBOX, "--on-receive", f"{NOTE}; exit 7")
    root = sender.push(photos, server.address)["root"]
    assert sender.push(photos, server.address)["wire_bytes"] < 4096
    Path("inbox/photos").rename("taken")
    sender.push(photos, server.address)
    push_last(sender, server)
    assert [note[0] == root for note in notes()] == [True, True, False]
    assert_same_tree(photos, Path("inbox/photos"))
    server.until_logged("--on-receive failed.*exit_code=7")


def test_without_an_inbox_the_command_can_export_the_root(sender, receiver, photos):
    export = f'{receiver.program} export "$DAGFERRY_RECEIVED_ROOT" -o "copy$DAGFERRY_RECEIVED_PATH"'
    server = receiver.serve("--accept-push", "any", "--on-receive", export)
    sender.push(photos, server.address)
    server.until_logged("--on-receive has run")
    assert_same_tree(photos, Path("copy"))


@pytest.mark.parametrize("kills_command", [False, True])
def test_each_command_ends_once_although_the_server_is_killed(sender, receiver, kills_command):
    os.mkfifo("gate")
    waiting = f'echo "began $PPID" >&2; read -r _ < gate; {NOTE}'
    server = receiver.serve(*INBOX, "--on-receive", waiting)
    roots = [sender.push("-", server.address, input=text)["root"] for text in (b"one", b"two")]
    server.until_logged("began")
    server.process.kill()
    server.process.wait()
    if kills_command:
        os.killpg(int(server.logged.split("began ")[1].split()[0]), signal.SIGKILL)
    server = receiver.serve(*INBOX, "--on-receive", NOTE)
    if not kills_command:
        Path("gate").write_text("\n")
    push_last(sender, server)
    assert [note[0] for note in notes()][:-1] == roots


def test_a_command_that_outlives_a_handed_over_serve_leaves_no_zombie(sender, receiver):
    os.mkfifo("gate")
    receiver.start("add", "-")
    until((receiver.path / "control.sock").exists)
    server = receiver.serve(*INBOX, "--on-receive", 'echo "began $PPID." >&2; read -r _ < gate')
    sender.push("-", server.address, input=b"one")
    server.until_logged(r"began \d+\.")
    shell = Path("/proc", server.logged.split("began ")[1].split(".")[0])
    server.process.terminate()
    server.process.wait()
    Path("gate").write_text("\n")
    until(lambda: not shell.exists())


def test_a_command_in_brackets_is_run_as_it_was_typed(sender, receiver):
    server = receiver.serve(*INBOX, "--on-receive", '[ -f "$DAGFERRY_RECEIVED_PATH" ]')
    push_last(sender, server)
    assert "--on-receive has run" in server.logged


def test_a_failure_is_logged_although_the_parent_ignores_sigchld(sender, receiver):
    def ignore():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    server = receiver.serve(*INBOX, "--on-receive", "exit 7", preexec_fn=ignore)
    push_last(sender, server)
    assert "exit_code=7" in server.logged
