"""Modes and dates, which travel beside the DAG."""

import os
import shutil
import stat
from pathlib import Path

import pytest

from harness.dags import write_noise
from harness.programs import GATEWAY, run

QUICK_RESTARTS = ("--restart-backoff", "10ms")


def attributes(top: Path | str) -> dict[str, tuple[str, int]]:
    paths = [Path(top), *(Path(top).rglob("*") if Path(top).is_dir() else [])]
    return {
        str(path.relative_to(top)): (stat.filemode(path.lstat().st_mode), path.lstat().st_mtime_ns)
        for path in paths
    }


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def data(cleanup):
    for seed, (name, mode) in enumerate([("run", 0o755), ("keys/old/key", 0o600), ("note", 0o644)]):
        write_noise(Path("data", name), 100, seed).chmod(mode)
    Path("data/keys").chmod(0o700)
    Path("data/empty").mkdir(0o750)
    Path("data/link").symlink_to("note")
    for number, path in enumerate([Path("data"), *Path("data").rglob("*")]):
        os.utime(path, ns=(0, 10**18 + number * 1_000_000_007), follow_symlinks=False)
    return Path("data")


def add_many_files(data: Path) -> None:
    """Their modes and dates take about 100 kB."""
    for number in range(400):
        path = data / f"many/{number % 20}/{number:0>220}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600)


@pytest.mark.parametrize("protocol", ["auto", "data-transfer", "filecoin", "graphsync"])
def test_a_pull_is_faithful_and_counts_only_the_dag(sender, receiver, new_repo, data, protocol):
    server = sender.serve(data)
    done = receiver.get(server.root, server.address, "-o", "copy", "--protocol", protocol)
    assert attributes("copy") == attributes(data)
    as_car = new_repo().get(server.root, server.address, "--car", "copy.car")
    assert (done["blocks"], done["bytes"]) == (as_car["blocks"], as_car["bytes"])


def test_a_path_and_an_inner_cid_bring_their_own_attributes(sender, new_repo, data):
    server = sender.serve(data)
    for number, path in enumerate(["keys", "keys/old/key"]):
        own_cid = new_repo().run("add", data / path).text
        for name, target in (("path", f"{server.root}/{path}"), ("cid", own_cid)):
            new_repo().get(target, server.address, "-o", f"{name}{number}")
            assert attributes(f"{name}{number}") == attributes(data / path)


def test_one_source_among_several_is_enough(sender, receiver, new_repo, data):
    server = sender.serve(data, *GATEWAY)
    sender.run("export", server.root, "--car", "data.car")
    others = ("--from", new_repo().serve("data.car").address, "--from", server.address)
    receiver.get(server.root, server.ready["gateway"], *others, "-o", "copy")
    assert attributes("copy") == attributes(data)

    new_repo().get(server.root, server.ready["gateway"], "-o", "plain")
    assert attributes("plain")["run"][0] == "-rw-r--r--"


def test_an_update_brings_a_new_mode_and_date_under_the_same_cid(sender, receiver, proxy, data):
    add_many_files(data)
    root = sender.run("add", data).text
    server = sender.serve()
    receiver.get(root, server.address, "-o", "copy")
    Path("data/note").chmod(0o600)
    os.utime("data/keys/old/key", (0, 12345))
    assert sender.run("add", data).text == root

    link = proxy(server.address)
    receiver.get(root, link.address, "-o", "copy", "--update")
    assert attributes("copy") == attributes(data)
    assert link.data_bytes < 4096

    server.stop()
    assert receiver.run("get", root, "--from", server.address, "-o", "copy").code == 0


def test_blocks_that_are_all_here_get_the_sources_attributes_or_else_ours(sender, receiver, data):
    shutil.copytree(data, "ours", symlinks=True)
    Path("ours/note").chmod(0o444)
    root = receiver.run("add", "ours").text
    receiver.run("gc")
    server = sender.serve(data)
    receiver.run("export", root, "-o", "exported")
    assert attributes("exported") == attributes("ours")
    receiver.get(root, server.address, "-o", "fetched")
    assert attributes("fetched") == attributes(data)

    server.stop()
    offline = receiver.run("get", root, "--from", server.address, "-o", "offline")
    assert "modes and dates that are here" in offline.stderr
    assert attributes("offline") == attributes("ours")


def test_a_fetch_keeps_its_attributes_through_gc_for_an_export(sender, receiver, data):
    server = sender.serve(data)
    receiver.get(server.root, server.address, "-o", "copy")
    receiver.run("gc")
    receiver.run("export", f"{server.root}/keys", "-o", "keys")
    assert attributes("keys") == attributes(data / "keys")


@pytest.mark.parametrize("ending", ["cut", "kill"])
def test_no_file_is_made_until_the_attributes_have_come(sender, receiver, proxy, data, ending):
    add_many_files(data)
    server = sender.serve(data)
    link = proxy(server.address, 60_000, once=True)
    words = ("get", server.root, "--from", link.address, "-o", "copy", *QUICK_RESTARTS)
    command = receiver.start(*words)
    link.until_holding()
    assert not Path("copy").exists()
    if ending == "kill":
        command.process.kill()
        command.wait()
        command = receiver.start(*words)
    else:
        link.cut()
    assert command.wait().code == 0
    assert attributes("copy") == attributes(data)


def test_a_detached_fetch_is_faithful(sender, receiver, data):
    server = sender.serve(data)
    receiver.serve()
    receiver.get(server.root, server.address, "-o", "copy", "--detach")
    assert receiver.until_transfer(lambda one: one["finished"])["status"] == "Completed"
    assert attributes("copy") == attributes(data)


def test_a_push_is_faithful_also_when_it_is_pushed_on(sender, receiver, new_repo, data):
    # An earlier import of the same bytes must not lend its modes.
    shutil.copytree(data, "twin", symlinks=True, copy_function=shutil.copyfile)
    sender.run("add", "twin")
    middle = new_repo()
    root = sender.push(data, middle.serve("--accept-push", "any").address)["root"]
    middle.run("gc")
    middle.push(root, receiver.serve("--accept-push", "any", "--inbox", "inbox").address)
    assert attributes(f"inbox/{root}") == attributes(data)


def test_attributes_obey_the_access_rules_of_their_root(sender, receiver, data):
    Path("token").write_text("s3cret")
    server = sender.serve(data, "--token-file", "token")
    sender.run("export", server.root, "--car", "data.car")
    receiver.run("add", "data.car")
    receiver.get(server.root, server.address, "-o", "stranger")
    assert attributes("stranger")["run"] != attributes(data)["run"]
    receiver.get(server.root, server.address, "-o", "friend", "--token-file", "token")
    assert attributes("friend") == attributes(data)


def test_attributes_of_a_tree_that_is_not_offered_are_not_given(sender, receiver, data):
    root = sender.run("add", data).text
    sender.run("export", root, "--car", "data.car")
    receiver.get(root, sender.serve("data.car").address, "-o", "copy")
    assert attributes("copy")["run"] != attributes(data)["run"]


@pytest.mark.skipif(not shutil.which("git"), reason="there is no git")
def test_a_copy_of_a_git_checkout_is_clean(sender, receiver, data):
    git = ("git", "-c", "user.name=A", "-c", "user.email=a@example.org", "-C")
    for words in (["init"], ["add", "."], ["commit", "-m", "First"]):
        run(*git, data, *words)
    server = sender.serve(data)
    receiver.get(server.root, server.address, "-o", "copy")
    assert attributes("copy") == attributes(data)
    assert run(*git, "copy", "status", "--porcelain").text == ""


@pytest.mark.skipif(not shutil.which("rsync"), reason="there is no rsync")
def test_a_copy_of_the_python_library_is_as_rsync_makes_it(sender, receiver):
    server = sender.serve("/usr/lib/python3")
    receiver.get(server.root, server.address, "-o", "copy")
    what_differs = ("--dry-run", "--itemize-changes", "--checksum", "--delete", "-@", "-1")
    rsync = ("rsync", "-a", "--no-owner", "--no-group", *what_differs)
    assert run(*rsync, "/usr/lib/python3/", "copy").text == ""
