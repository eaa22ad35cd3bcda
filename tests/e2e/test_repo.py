"""One repo: what it shares, its identity, and commands side by side."""

import base64
import json
import os
import pty
import shlex
import signal
import stat
import subprocess
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE, write_noise
from harness.programs import DAGFERRY, LOOPBACK, Repo, assert_same_tree, run


@pytest.fixture
def source(cleanup):
    write_noise(Path("source/big"), 20 * MEBIBYTE)
    Path("source/small").write_text("small")
    return Path("source")


def test_a_newcomers_first_try_in_two_terminals(source, cleanup):
    source.rename("my photos")
    Path("elsewhere").mkdir()
    environment = {"HOME": str(Path.cwd() / "home"), "PATH": str(DAGFERRY.parent)}
    words = ["dagferry", "serve", "my photos", "--listen", LOOPBACK]
    server = cleanup.enter_context(subprocess.Popen(words, env=environment, stdout=subprocess.PIPE))
    cleanup.callback(server.terminate)
    command = next(line for line in server.stdout if b"dagferry get" in line).decode()

    run(*shlex.split(command), env=environment, cwd="elsewhere", umask=0o027)
    assert_same_tree(Path("my photos"), Path("elsewhere/my photos"))
    assert stat.S_IMODE(Path("elsewhere/my photos/small").stat().st_mode) == 0o640
    assert stat.S_IMODE(Path("home/.local/share/dagferry/identity.key").stat().st_mode) == 0o600


def test_paths_are_taken_as_typed(sender, receiver, source):
    source.rename("[a,b]")
    Path("get").symlink_to("[a,b]/small")
    server = sender.serve("[a,b]", "get")
    assert [Path(root["path"]).name for root in server.ready["roots"]] == ["[a,b]", "get"]
    receiver.run("get", "--from", server.address, server.root + "/small", "--bytes", "-3:-1")
    assert Path("small").read_text() == "all"


def test_the_default_port_survives_a_restart(in_namespace, source):
    finished = in_namespace(f"""
        for _ in 1 2; do
          exec 3< <(exec {DAGFERRY} serve source --repo repo --json)
          head -1 <&3
          kill $! && wait $!
        done
    """)
    first, second = finished.lines
    assert first == second
    assert [address.split("/")[2] for address in first["addresses"]] == ["127.0.0.1", "::1"]


def test_an_unchanged_path_is_not_read_again(sender, source):
    first = sender.serve(source)
    assert first.status("rchar") > 20 * MEBIBYTE
    first.stop()
    second = sender.serve(source)
    assert second.status("rchar") < MEBIBYTE
    assert second.root == first.root
    second.stop()

    (source / "small").write_text("other")
    third = sender.serve(source)
    assert third.status("rchar") < MEBIBYTE
    assert third.root != first.root


def test_only_what_was_shared_is_served(sender, new_repo, source):
    def is_served(cid):
        words = ["get", cid, "--from", server.address, "--car", "/dev/null"]
        return new_repo().run(*words, expect=None).code == 0

    added = sender.run("add", "-", input=b"added").text
    other = new_repo().serve(write_noise(Path("theirs"), 100))
    sender.get(other.root, other.address, "-o", "fetched")
    server = sender.serve(source, "--profile", "unixfs-v0-2015")
    old_root, inner = server.root, sender.run("ls", server.root, "--json").done["cid"]
    assert [is_served(cid) for cid in (inner, added, other.root)] == [True, False, False]

    server.stop()
    (source / "small").unlink()
    server = sender.serve(source, "--profile", "unixfs-v0-2015")
    assert [is_served(cid) for cid in (server.root, old_root, inner)] == [True, False, False]

    served_root = server.root
    server.stop()
    server = sender.serve()
    later = sender.run("add", "-", input=b"later").text
    assert [is_served(cid) for cid in (added, later, served_root, other.root)] == [
        True,
        True,
        False,
        False,
    ]
    origins = sorted(line["origin"] for line in sender.run("ls", "--json").lines)
    assert origins == ["added", "added", "fetched", "served"]


def test_a_repo_inside_the_served_folder_is_left_out(source, cleanup):
    repo = Repo(source / "repo", cleanup)
    repo.run("id")
    added = repo.run("add", source)
    assert "it is the repo" in added.stderr
    assert [line["name"] for line in repo.run("ls", added.text, "--json").lines] == ["big", "small"]


def test_a_second_serve_joins_the_first_and_takes_over_from_it(sender, new_repo, source):
    first = sender.serve(source / "small")
    second = sender.serve(source / "big")
    assert second.address == first.address
    assert "already served" in sender.run("serve", "--listen", "/ip6/::1/tcp/0", expect=2).stderr
    new_repo().get(second.root, first.address, "-o", "one")

    assert first.stop().code == 0

    while new_repo().run("id", second.address, expect=None).code != 0:
        assert second.process.poll() is None
    new_repo().get(second.root, second.address, "-o", "two")
    new_repo().get(first.root, second.address, "-o", "three", expect=1)
    assert second.stop().code == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_command_goes_on_when_the_owner_leaves(sender, receiver, source, proxy, number):
    server = sender.serve(source)
    owner = receiver.serve()
    held = proxy(server.address, 10 * MEBIBYTE)
    client = receiver.start("get", server.root, "--from", held.address, "-o", "out")
    held.until_holding()
    owner.stop(number)
    held.release()

    done = client.expect("done")
    assert (done["status"], done["restarts"], client.wait().code) == ("completed", 0, 0)
    assert_same_tree(source, Path("out"))


def test_ctrl_c_stops_the_work_that_was_handed_over(sender, receiver, source, proxy):
    server = sender.serve(source)
    owner = receiver.serve()
    held = proxy(server.address, 10 * MEBIBYTE)
    words = ["get", server.root, "--from", held.address, "-o", "out"]
    client = receiver.start(*words)
    held.until_holding()
    assert "another transfer is writing" in receiver.run(*words, expect=1).stderr

    assert client.stop().code == 130
    assert client.expect("done")["status"] == "interrupted"
    assert owner.process.poll() is None
    held.release()
    receiver.run(*words)


def test_many_commands_at_once_on_a_new_repo_with_a_long_path(sender, source, cleanup):
    server = sender.serve(source)
    repo = Repo(Path("r" * 200, "e" * 200), cleanup)
    gets = [
        repo.start("get", server.root, "--from", server.address, "-o", f"out{n}") for n in range(4)
    ]
    adds = [repo.start("add", source) for _ in range(4)]
    assert [command.wait() for command in gets + adds if command.wait().code != 0] == []
    assert {command.expect("done")["root"] for command in adds} == {server.root}
    for number in range(4):
        assert_same_tree(source, Path(f"out{number}"))


def test_a_shells_substitution_reaches_the_owner(sender):
    sender.serve()
    added = run("bash", "-c", f"{DAGFERRY} add <(printf 'hello world') --repo {sender.path}")
    assert added.text == "bafkreifzjut3te2nhyekklss27nh3k72ysco7y32koao5eei66wof36n5e"


def test_killed_clients_leave_no_descriptor_or_thread(sender, new_repo, source, proxy):
    def usage():
        return len(os.listdir(f"/proc/{server.process.pid}/fd")), server.status("Threads")

    server = sender.serve(source)
    # The log opens its own descriptor for the first line.
    server.until_logged("message=serving")
    descriptors, threads = usage()
    for number in range(25):
        held = proxy(server.address, 2 * MEBIBYTE)
        client = new_repo().start("get", server.root, "--from", held.address, "-o", f"out{number}")
        held.until_holding()
        client.stop(signal.SIGKILL)
        held.release()
    new_repo().get(server.root, server.address, "-o", "last")
    # Each exchange gives the server a turn to notice the connections that have closed.
    assert any(
        new_repo().run("id", server.address) and usage()[0] <= descriptors for _ in range(100)
    )
    # Up to eight workers, and one for the journal, start when they are first needed.
    assert usage()[1] <= threads + 9


def test_keys_of_every_type_can_be_imported(new_repo, fixtures):
    keys = json.loads((fixtures / "libp2p-specs/peer-id-keys.json").read_text())["keys"]
    repo = new_repo()
    repo.run("id")
    for number, key in enumerate(keys):
        raw = bytes.fromhex(key["private_key_hex"])
        Path("key").write_bytes(raw if number % 2 else base64.b64encode(raw) + b"\r\n")
        assert "--force" in repo.run("id", "--import", "key", expect=1).stderr
        assert repo.run("id", "--import", "key", "--force").text == key["derived_peer_id"]
        server = repo.serve()
        assert new_repo().run("id", server.address, "--json").done["peer"] == key["derived_peer_id"]
        server.stop()
    Path("key").write_text("not a key")
    assert "not a libp2p private key" in repo.run("id", "--import", "key", expect=1).stderr


def test_a_terminal_gets_a_bar(sender, receiver, source, proxy, cleanup):
    server = sender.serve(source)
    held = proxy(server.address, 10 * MEBIBYTE + 100_000)
    ours, theirs = pty.openpty()
    words = [str(word) for word in receiver.words("get", server.root, "--from", held.address)]
    client = cleanup.enter_context(subprocess.Popen(words, stderr=theirs))
    cleanup.callback(client.kill)
    os.close(theirs)
    shown = b""
    while b"10.0 MiB of 20.0 MiB" not in shown:
        shown += os.read(ours, 4096)
    assert b"\rtransferring [====>" in shown
    held.release()
    assert client.wait() == 0
    os.close(ours)
