"""The release and this version exchange data, each as sender and as receiver."""

import signal
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE, write_noise
from harness.programs import DAGFERRY, GATEWAY, Repo, assert_same_tree, release_program

LARGE_BYTES = 24 * MEBIBYTE


@pytest.fixture(params=["to-the-release", "from-the-release"])
def programs(request):
    """The sender's and the receiver's."""
    both = [DAGFERRY, release_program()]
    return both if request.param == "to-the-release" else both[::-1]


@pytest.fixture
def sender(programs, cleanup):
    return Repo(Path("sender").resolve(), cleanup, programs[0])


@pytest.fixture
def receiver(programs, cleanup):
    return Repo(Path("receiver").resolve(), cleanup, programs[1])


@pytest.fixture
def data(cleanup):
    write_noise(Path("data/large"), LARGE_BYTES)
    for number in range(200):
        write_noise(Path(f"data/{number % 10}/{number}"), 3000, number + 1)
    Path("data/empty").write_bytes(b"")
    Path("data/link").symlink_to("large")
    return Path("data")


def change(data):
    with (data / "large").open("r+b") as file:
        file.seek(5 * MEBIBYTE)
        file.write(b"changed")
    (data / "0/0").unlink()
    (data / "new").write_text("new")


@pytest.mark.parametrize("protocol", ["auto", "data-transfer", "filecoin", "graphsync"])
def test_a_folder_is_fetched(sender, receiver, data, protocol):
    server = sender.serve(data)
    done = receiver.get(server.root, server.address, "-o", "copy", "--protocol", protocol)
    assert (done["status"], done["restarts"]) == ("completed", 0)
    assert_same_tree(data, Path("copy"))


def test_a_path_is_fetched_as_a_car(sender, receiver, data):
    server = sender.serve(data)
    receiver.get(f"{server.root}/3", server.address, "--car", "fetched.car")
    sender.run("export", f"{server.root}/3", "--car", "expected.car")
    assert_same_tree(Path("expected.car"), Path("fetched.car"))


def test_a_folder_is_fetched_from_the_gateway(sender, receiver, data):
    server = sender.serve(data, *GATEWAY)
    receiver.get(server.root, server.ready["gateway"], "-o", "copy")
    assert_same_tree(data, Path("copy"))


def test_an_update_moves_only_the_changes(sender, receiver, data):
    with sender.serve(data) as server:
        receiver.get(server.root, server.address, "-o", "copy")
    change(data)
    server = sender.serve(data)
    done = receiver.get(server.root, server.address, "-o", "copy", "--update", "--delete")
    assert_same_tree(data, Path("copy"))
    assert MEBIBYTE < done["wire_bytes"] < 2 * MEBIBYTE


def test_a_push_arrives_and_a_second_one_moves_only_the_changes(sender, receiver, data):
    server = receiver.serve("--accept-push", sender.run("id").text, "--inbox", "inbox")
    assert sender.push(data, server.address)["restarts"] == 0
    assert_same_tree(data, Path("inbox/data"))
    change(data)
    done = sender.push(data, server.address)
    (second,) = set(Path("inbox").iterdir()) - {Path("inbox/data")}
    assert_same_tree(data, second)
    assert MEBIBYTE < done["wire_bytes"] < 2 * MEBIBYTE


def test_both_versions_share_the_work_of_one_fetch(programs, receiver, data, cleanup):
    servers = [
        Repo(Path(f"source{number}"), cleanup, program).serve(data, "--limit-rate", "4MiB")
        for number, program in enumerate(programs)
    ]
    words = ("--from", servers[1].address, "-o", "copy")
    done = receiver.get(servers[0].root, servers[0].address, *words)
    assert_same_tree(data, Path("copy"))
    assert [(one["bytes"] > MEBIBYTE, one["error"]) for one in done["sources"]] == [
        (True, None)
    ] * 2


def test_an_interrupted_fetch_continues(sender, receiver, data, proxy):
    server = sender.serve(data)
    held = proxy(server.address, LARGE_BYTES // 2)
    running = receiver.start("get", server.root, "--from", held.address, "-o", "copy")
    running.expect("progress", lambda line: line["bytes"] > LARGE_BYTES // 3)
    assert running.stop(signal.SIGINT).code == 130
    done = receiver.get(server.root, server.address, "-o", "copy")
    assert_same_tree(data, Path("copy"))
    assert done["wire_bytes"] < LARGE_BYTES * 3 // 4


@pytest.mark.parametrize("is_push", [False, True], ids=["get", "push"])
def test_a_transfer_restarts_after_its_link_is_cut(sender, receiver, data, proxy, is_push):
    Path("inbox").mkdir()
    if is_push:
        server = receiver.serve("--accept-push", "any", "--inbox", "inbox")
        link = proxy(server.address, LARGE_BYTES // 2, push=True, once=True)
        running = sender.start("push", data, "--to", link.address)
    else:
        server = sender.serve(data)
        link = proxy(server.address, LARGE_BYTES // 2, once=True)
        running = receiver.start("get", server.root, "--from", link.address, "-o", "inbox/data")
    link.until_holding()
    link.cut()
    done = running.expect("done")
    assert (done["status"], done["restarts"]) == ("completed", 1)
    assert_same_tree(data, Path("inbox/data"))
    assert link.data_bytes < LARGE_BYTES * 1.4, "it did not start over"


def test_a_client_of_the_release_is_let_in_with_its_token(new_repo, data, cleanup):
    """The other direction needs an upgraded server, as CHANGELOG.md says."""
    Path("tokens").write_text("token-of-this-test\n")
    server = new_repo().serve(data, "--token-file", "tokens")
    client = Repo(Path("client"), cleanup, release_program())
    assert client.get(server.root, server.address, expect=1)["error"]["code"] == "rejected"
    client.get(server.root, server.address, "-o", "copy", "--token-file", "tokens")
    assert_same_tree(data, Path("copy"))


def test_a_fetch_that_the_release_began_continues_after_an_upgrade(new_repo, data, proxy, cleanup):
    server = new_repo().serve(data)
    held = proxy(server.address, LARGE_BYTES // 2)
    before = Repo(Path("upgraded"), cleanup, release_program())
    running = before.start("get", server.root, "--from", held.address, "-o", "copy")
    running.expect("progress", lambda line: line["bytes"] > LARGE_BYTES // 3)
    assert running.stop(signal.SIGINT).code == 130
    done = Repo(before.path, cleanup).get(server.root, server.address, "-o", "copy")
    assert_same_tree(data, Path("copy"))
    assert done["wire_bytes"] < LARGE_BYTES * 3 // 4
