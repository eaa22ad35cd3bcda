"""What a fetch may do to the place that the user names, and what it never does."""

import os
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE, Dag, write_noise
from harness.programs import assert_same_tree

MIRROR = ("--update", "--delete")


@pytest.fixture
def server(sender):
    write_noise(Path("data/note.txt"), 100)
    write_noise(Path("data/inner/file"), 200)
    return sender.serve("data")


@pytest.mark.parametrize("flags", [(), ("--force",), MIRROR, (*MIRROR, "--force")])
def test_a_file_goes_into_a_folder_that_is_named_with_a_slash(server, receiver, flags):
    write_noise(Path("docs/mine"), 10)
    for folder in ("docs/", "docs/", "new/"):
        receiver.get(f"{server.root}/note.txt", server.address, "-o", folder, *flags)
        assert_same_tree(Path("data/note.txt"), Path(folder, "note.txt"))
    assert sorted(os.listdir("docs")) == ["mine", "note.txt"]


@pytest.mark.parametrize("flags", [("--force",), MIRROR, (*MIRROR, "--force")])
def test_a_destination_is_never_replaced_by_another_kind(server, receiver, flags):
    receiver.get(server.root, server.address, "-o", "folder")
    Path("file").write_text("mine")
    for target, output in [("/note.txt", "folder"), ("", "file")]:
        error = receiver.get(server.root + target, server.address, "-o", output, *flags, expect=1)[
            "error"
        ]
        assert error["code"] == "exists" and "never replaced" in error["message"]
    receiver.get(server.root, server.address, "--car", "folder", "--force", expect=1)
    assert_same_tree(Path("data"), Path("folder"))
    assert Path("file").read_text() == "mine"
    assert [root["cid"] for root in receiver.run("ls", "--json").lines] == [server.root]


@pytest.mark.parametrize("typed", ["link", "link/"])
def test_a_typed_symlink_is_followed_and_one_in_the_tree_is_not(server, receiver, typed):
    Path("real").mkdir()
    Path("link").symlink_to("real")
    Path("elsewhere").mkdir()
    Path("real/inner").symlink_to("../elsewhere")
    assert receiver.get(server.root, server.address, "-o", typed, "--update")["conflicts"] == 1
    assert Path("link").is_symlink() and not os.listdir("elsewhere")
    assert_same_tree(Path("data/inner"), Path("real/inner"))


def test_a_symlink_that_a_dag_put_at_the_destination_is_not_followed(server, sender, receiver):
    Path("elsewhere").mkdir()
    dag = Dag()
    link = dag.symlink(b"elsewhere")
    receiver.run("add", dag.car(Path("link.car"), link))
    receiver.run("export", link, "-o", "out")
    receiver.get(server.root, server.address, "-o", "out", "--update", "--force", expect=1)
    assert not os.listdir("elsewhere")


@pytest.mark.parametrize("upstream", ["inner/repo/identity.key", "inner/repo", "inner", "other"])
def test_a_repo_inside_the_destination_is_never_entered(sender, new_repo, upstream):
    receiver = new_repo()
    receiver.path = Path("copy/inner/repo").absolute()
    peer = receiver.run("id").text
    write_noise(Path("data", upstream), 100)
    write_noise(Path("data/plain"), 100)
    server = sender.serve("data")
    code = 0 if upstream == "other" else 3
    done = receiver.get(server.root, server.address, "-o", "copy", *MIRROR, "--force", expect=code)
    assert all("repo" in entry["reason"] for entry in done["skipped"])
    assert receiver.run("id").text == peer
    assert Path("copy/plain").exists()
    for inside in (receiver.path, receiver.path / "identity.key"):
        receiver.get(f"{server.root}/plain", server.address, "-o", inside, "--force", expect=2)
    receiver.run("verify")


@pytest.mark.parametrize(("first", "second"), [("a/b", "a/b"), ("a", "a/b"), ("a/b", "a")])
def test_a_destination_has_one_writer_whatever_its_repo(sender, new_repo, proxy, first, second):
    write_noise(Path("data/large"), 4 * MEBIBYTE)
    Path("a").mkdir()
    server = sender.serve("data")
    link = proxy(server.address, 2 * MEBIBYTE)
    running = new_repo().start("get", server.root, "--from", link.address, "-o", first)
    link.until_holding()
    error = new_repo().get(server.root, server.address, "-o", second, "--force", expect=1)["error"]
    assert "another transfer is writing" in error["message"]
    link.release()
    assert running.wait().code == 0
    assert_same_tree(Path("data"), Path(first))


def test_a_pusher_hears_of_the_entries_that_the_receiver_cannot_make(sender, receiver):
    dag = Dag()
    root = dag.folder((b"n" * 300, dag.add(b"long")), (b"short", dag.add(b"short")))
    inbox = receiver.serve("--accept-push", "any", "--inbox", "inbox")
    done = sender.push(dag.car(Path("tree.car"), root), inbox.address, expect=3)
    assert [entry["path"] for entry in done["skipped"]] == ["n" * 300]
    assert os.listdir("inbox/tree") == ["short"]


def test_forgetting_an_unfinished_fetch_deletes_its_parts_alone(sender, receiver, proxy):
    write_noise(Path("data/inner/large"), 8 * MEBIBYTE)
    server = sender.serve("data")
    running = receiver.start(
        "get", server.root, "--from", proxy(server.address, 3 * MEBIBYTE).address, "-o", "copy"
    )
    running.expect("progress", lambda line: line["bytes"] > MEBIBYTE)
    running.stop()
    Path("copy/inner/mine").write_text("mine")
    assert len(os.listdir("copy/inner")) == 2
    receiver.run("transfers", "cancel", receiver.transfers()[0]["id"])
    receiver.run("rm", server.root)
    assert os.listdir("copy/inner") == ["mine"]
