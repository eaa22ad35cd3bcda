"""An index that is lost or damaged is rebuilt."""

import signal
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE, Dag, car_cids, write_noise
from harness.programs import assert_same_tree


def delete(index):
    index.unlink()


def empty(index):
    index.write_bytes(b"")


def overwrite(index):
    index.write_bytes(b"noise" * 4000)


def folder(name, seed):
    write_noise(Path(name, "large"), 3 * MEBIBYTE, seed)
    write_noise(Path(name, "inner/small"), 100, seed)
    return Path(name)


@pytest.mark.parametrize("harm", [delete, empty, overwrite])
def test_all_that_the_repo_held_is_there_again(new_repo, harm):
    repo, other = new_repo(), new_repo()
    dag = Dag()
    car = dag.car(Path("chain.car"), dag.chain(50))
    piped = dag.car(Path("piped.car"), dag.value([dag.add(b"piped")])).read_bytes()
    shared = [
        repo.run("add", folder("in place", 1)).text,
        repo.run("add", folder("copied", 2), "--copy").text,
        repo.run("add", folder("old", 3), "--profile", "unixfs-v0-2015").text,
        repo.run("add", folder("cut by content", 9), "--profile", "sync").text,
        repo.run("add", car).text,
        repo.run("add", "-", input=piped).text,
    ]
    inbox = repo.serve("--accept-push", "any", "--inbox", "inbox")
    uploaded = other.push(folder("uploaded", 8), inbox.address)["root"]
    inbox.stop()
    taker = repo.serve("--accept-push", "any")
    shared.append(other.push(folder("pushed", 4), taker.address)["root"])
    taker.stop()
    source = other.serve(folder("files", 5), folder("archive", 6))
    fetched = [one["cid"] for one in source.ready["roots"]]
    repo.get(fetched[0], source.address, "-o", "files here")
    repo.get(fetched[1], source.address, "--car", "archive.car")
    fetched.append(uploaded)
    Path("copied").rename("elsewhere")
    before = {root: repo.run("export", root, "--car", "-").stdout for root in shared + fetched}

    harm(repo.path / "index.db")
    assert "rebuilt" in repo.run("ls").stderr
    # Neither a new pack nor the collector may take the place of what is there.
    repo.run("add", folder("later", 7), "--copy")
    assert "rebuilt" not in repo.run("gc").stderr
    repo.run("verify")
    server = repo.serve()
    for root in shared:
        words = ("get", root, "--from", server.address, "--car", "-")
        assert new_repo().run(*words).stdout == before[root]
    for root in fetched:
        assert repo.run("export", root, "--car", "-").stdout == before[root]
        assert new_repo().get(root, server.address, expect=1)["error"]["code"] == "not_found"


def test_damage_that_shows_late_fails_once_and_is_then_mended(sender):
    dag = Dag()
    # A smaller index is checked whole when it is opened.
    root = sender.run("add", dag.car(Path("chain.car"), dag.chain(6000)), "--copy").text
    with (sender.path / "index.db").open("r+b") as index:
        size = index.seek(0, 2)
        index.seek(size // 2)
        index.write(b"\xff" * (size // 2))
    assert "will be rebuilt" in sender.run("export", root, "--car", "out.car", expect=1).stderr
    assert "being rebuilt" in sender.run("export", root, "--car", "out.car").stderr
    assert len(car_cids(Path("out.car").read_bytes())) == len(dag.blocks)


def test_a_bad_block_or_a_torn_tail_in_a_pack_costs_no_other_block(sender):
    dag = Dag()
    leaves = [dag.add(b"leaf %d" % number) for number in range(9)]
    root = sender.run("add", dag.car(Path("dag.car"), dag.value(leaves)), "--copy").text
    Path("dag.car").unlink()
    (pack,) = (sender.path / "packs").iterdir()
    pack.write_bytes(b"?" + pack.read_bytes()[1:].replace(b"leaf 3", b"leaf ?") + b"\x7ftorn")
    delete(sender.path / "index.db")
    sender.run("add", folder("later", 1), "--copy")
    done = sender.run("export", root, "--car", "out.car", "--json", expect=3).done
    assert [one["cid"] for one in done["missing"]] == [str(leaves[3])]


@pytest.mark.parametrize("flag", ["-o", "--car"])
def test_a_transfer_goes_on_from_what_it_had(sender, receiver, proxy, flag):
    server = sender.serve(write_noise(Path("data"), 32 * MEBIBYTE))
    link = proxy(server.address, 25 * MEBIBYTE)
    running = receiver.start("get", server.root, "--from", link.address, flag, "out")
    running.expect("progress", lambda line: line["bytes"] > 24 * MEBIBYTE)
    running.stop(signal.SIGTERM)
    delete(receiver.path / "index.db")
    assert receiver.get(server.root, server.address, flag, "out")["wire_bytes"] < 9 * MEBIBYTE
    sender.run("export", server.root, flag, "expected")
    assert_same_tree(Path("expected"), Path("out"))
