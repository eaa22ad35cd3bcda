"""With an earlier version here, only the changes move."""

import os
import random
import re
import shutil
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE, car_blocks, write_noise
from harness.programs import GATEWAY, assert_same_tree


def write_files(count):
    noise = random.Random(count)
    for number in range(count):
        path = Path(f"data/folder{number // 200}/file{number}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(noise.randbytes(noise.randint(1024, 8192)))


def change_files(count):
    for number in random.Random(1).sample(range(count), 10):
        Path(f"data/folder{number // 200}/file{number}").write_bytes(b"%d " % number * 1000)


def write_large(size):
    write_noise(Path("data"), size)


def change_large(size):
    with Path("data").open("r+b") as file:
        file.seek(size // 3)
        file.write(random.Random(1).randbytes(MEBIBYTE))


def block_sizes(repo, root):
    return {c: len(data) for c, data in car_blocks(repo.run("export", root, "--car", "-").stdout)}


@pytest.mark.parametrize("route", ["dagferry", "go", "gateway", "push"])
@pytest.mark.parametrize(
    ("write", "change", "size"),
    [(write_files, change_files, 4000), (write_large, change_large, 64 * MEBIBYTE)],
    ids=["files", "large"],
)
def test_traffic_is_little_more_than_the_changed_blocks(
    request, sender, receiver, proxy, route, write, change, size
):
    write(size)
    old = block_sizes(sender, sender.run("add", "data").text)
    (shutil.copytree if Path("data").is_dir() else shutil.copy)("data", "earlier")
    receiver.run("add", "earlier")
    change(size)
    root = sender.run("add", "data").text
    changed = sum(size for cid, size in block_sizes(sender, root).items() if cid not in old)

    if route == "push":
        link = proxy(receiver.serve("--accept-push", "any", "--inbox", "inbox").address, push=True)
        sender.push("data", link.address)
        assert receiver.until_transfer(lambda one: one["finished"])["status"] == "Completed"
        Path("inbox/data").rename("copy")
    else:
        if route == "go":
            sender.run("export", root, "--car", "new.car")
            source = request.getfixturevalue("go").start("serve", "-default-validator", "new.car")
        else:
            source = sender.serve("data", *GATEWAY)
        link = proxy(source.ready["gateway"] if route == "gateway" else source.address)
        receiver.get(root, link.address, "-o", "copy")
    assert_same_tree(Path("data"), Path("copy"))
    # A dagferry sender compresses the small files.
    assert changed / 2 < link.data_bytes + link.other_bytes <= 1.2 * changed + 65536


@pytest.fixture
def versions(sender, receiver):
    """`copy` was fetched, and since then the source has changed in every way."""
    write_noise(Path("data/large"), 8 * MEBIBYTE)
    for name in ("same", "changed", "gone", "file then folder", "folder then file/inner"):
        Path("data", name).parent.mkdir(exist_ok=True)
        Path("data", name).write_text(name)
    Path("data/link").symlink_to("same")
    first = sender.serve("data")
    receiver.get(first.root, first.address, "-o", "copy")
    first.stop()
    with Path("data/large").open("r+b") as file:
        file.write(b"new start")
    Path("data/changed").write_text("anew")
    Path("data/gone").rename("data/moved")
    Path("data/link").unlink()
    Path("data/link").symlink_to("changed")
    return sender


def test_an_update_swaps_changed_files_in_and_deletes_only_when_told(versions, receiver):
    server = versions.serve("data")
    Path("copy/mine").write_text("mine")
    os.link("copy/large", "old large")
    untouched = Path("copy/same").stat()
    assert (
        "--update"
        in receiver.get(server.root, server.address, "-o", "copy", expect=1)["error"]["message"]
    )

    done = receiver.get(server.root, server.address, "-o", "copy", "--update")
    assert MEBIBYTE < done["wire_bytes"] < MEBIBYTE + 16384
    assert set(os.listdir("copy")) == {*os.listdir("data"), "mine", "gone"}
    assert Path("copy/large").read_bytes() == Path("data/large").read_bytes()
    assert not Path("old large").read_bytes().startswith(b"new start")
    assert Path("copy/same").stat().st_ino == untouched.st_ino

    done = receiver.get(server.root, server.address, "-o", "copy", "--update", "--delete")
    assert done["wire_bytes"] < 4096
    assert Path("copy/mine").read_text() == "mine"
    receiver.get(server.root, server.address, "-o", "copy", "--update", "--delete", "--force")
    assert_same_tree(Path("data"), Path("copy"))
    receiver.run("verify")


def test_an_update_with_delete_turns_files_into_folders_and_back(versions, receiver):
    Path("data/file then folder").unlink()
    write_noise(Path("data/file then folder/inner"), 10)
    shutil.rmtree("data/folder then file")
    Path("data/folder then file").write_text("now a file")
    server = versions.serve("data")
    (skipped,) = receiver.get(server.root, server.address, "-o", "copy", "--update", expect=3)[
        "skipped"
    ]
    assert skipped["path"] == "folder then file" and "--delete" in skipped["reason"]
    assert Path("copy/folder then file/inner").exists()
    receiver.get(server.root, server.address, "-o", "copy", "--update", "--delete")
    assert_same_tree(Path("data"), Path("copy"))
    receiver.run("verify")


def test_a_folder_that_the_repo_never_saw_is_updated_too(versions, new_repo):
    server = versions.serve("data")
    words = ("-o", "copy", "--update", "--delete")
    repo = new_repo()
    # With no record of who wrote what, all that differs counts as the user's.
    plan = repo.get(server.root, server.address, *words, "--dry-run")
    assert (plan["added"], plan["changed"], plan["removed"], plan["conflicts"]) == (1, 0, 0, 4)
    done = repo.get(server.root, server.address, *words, "--force")
    assert done["wire_bytes"] < MEBIBYTE + 16384
    assert_same_tree(Path("data"), Path("copy"))


def test_local_data_is_checked_before_it_is_used(versions, receiver):
    before = Path("copy/large").stat()
    with Path("copy/large").open("r+b") as file:
        file.seek(5 * MEBIBYTE)
        file.write(b"rot")
    os.utime("copy/large", ns=(before.st_atime_ns, before.st_mtime_ns))
    server = versions.serve("data")
    receiver.get(server.root, server.address, "-o", "second")
    assert_same_tree(Path("data"), Path("second"))


def test_an_update_that_is_killed_leaves_the_old_file_and_goes_on(versions, receiver, proxy):
    old = Path("copy/large").read_bytes()
    server = versions.serve("data")
    link = proxy(server.address, MEBIBYTE // 2)
    words = ("get", server.root, "--from", link.address, "-o", "copy", "--update", "--delete")
    running = receiver.start(*words)
    link.until_holding()
    running.stop(9)
    assert Path("copy/large").read_bytes() == old
    assert Path("copy/gone").exists()
    link.release()
    assert receiver.run(*words, "--json").done["wire_bytes"] < MEBIBYTE + 16384
    assert_same_tree(Path("data"), Path("copy"))


def test_nothing_is_deleted_after_a_partial_result(versions, receiver):
    server = versions.serve("data")
    Path("data/changed").unlink()
    words = ("-o", "copy", "--update", "--delete")
    assert receiver.get(server.root, server.address, *words, expect=3)["missing_count"] == 1
    assert (Path("copy/changed").read_text(), Path("copy/gone").exists()) == ("changed", True)


def snapshot(top):
    return {
        path: path.lstat()[:3] + path.lstat()[6:7] + (path.lstat().st_ctime_ns,)
        for path in Path(top).rglob("*")
    }


def test_the_users_edits_are_kept_and_every_change_is_named(versions, receiver):
    Path("copy/changed").write_text("my edit")
    Path("copy/same").write_text("SAME")
    Path("copy/notes.txt").write_text("my own")
    server = versions.serve("data")
    words = ("get", server.root, "--from", server.address, "-o", "copy", "--update", "--delete")

    before = snapshot("copy")
    plan = receiver.run(*words, "--dry-run", "--json").done
    assert plan["wire_bytes"] < 16384
    assert "removed  gone" in receiver.run(*words, "--dry-run").text.splitlines()
    assert snapshot("copy") == before
    assert {one["path"]: one["kind"] for one in plan["changes"]} == {
        "changed": "conflict",
        "same": "conflict",
        "notes.txt": "conflict",
        "large": "changed",
        "link": "changed",
        "moved": "added",
        "gone": "removed",
    }

    said = receiver.run(*words).stderr
    assert "1 added, 2 changed, 1 removed, 3 kept as conflicts" in said
    assert "removed  gone" in said
    kept = {path.name: path.read_text() for path in Path("copy").glob("*.conflict-*")}
    assert sorted(kept.values()) == ["SAME", "my edit"]
    assert all(name in said for name in kept)

    again = receiver.run(*words, "--json").done
    assert again["changes"] == [{"kind": "conflict", "path": "notes.txt", "kept_as": "notes.txt"}]
    assert set(os.listdir("copy")) == {*os.listdir("data"), *kept, "notes.txt"}
    receiver.run(*words, "--force")
    assert_same_tree(Path("data"), Path("copy"))


def test_an_edited_file_that_the_source_dropped_keeps_its_extension(sender, receiver):
    write_noise(Path("data/report.txt"), 10)
    receiver.get(sender.run("add", "data").text, (server := sender.serve()).address, "-o", "copy")
    Path("copy/report.txt").write_text("mine")
    Path("data/report.txt").unlink()
    done = receiver.get(
        sender.run("add", "data").text, server.address, "-o", "copy", "--update", "--delete"
    )
    (name,) = os.listdir("copy")
    assert re.fullmatch(r"report\.conflict-\d{8}-\d{6}\.txt", name)
    assert done["changes"] == [{"kind": "conflict", "path": "report.txt", "kept_as": name}]


def test_a_mode_that_the_user_set_stays_and_is_no_conflict(versions, receiver):
    for name in ("same", "large"):
        Path("copy", name).chmod(0o640)
    inode = Path("copy/same").stat().st_ino
    server = versions.serve("data")
    assert receiver.get(server.root, server.address, "-o", "copy", "--update")["conflicts"] == 0
    assert [Path("copy", name).stat().st_mode & 0o777 for name in ("same", "large")] == [0o640] * 2
    assert Path("copy/same").stat().st_ino == inode


@pytest.mark.parametrize("target", ["folder", "file", "car"])
def test_the_parts_of_an_interrupted_fetch_go_with_the_next_version(
    sender, receiver, proxy, target
):
    write_noise(Path("data/old/large"), 8 * MEBIBYTE)
    server = sender.serve()
    path = "/old/large" if target == "file" else ""
    output = ("--car" if target == "car" else "-o", "out/copy")
    Path("out").mkdir()
    link = proxy(server.address, 3 * MEBIBYTE)
    running = receiver.start(
        "get", sender.run("add", "data").text + path, "--from", link.address, *output
    )
    running.expect("progress", lambda line: line["bytes"] > MEBIBYTE)
    running.stop()
    assert list(Path("out").rglob("*.part"))

    write_noise(Path("data/old/large"), MEBIBYTE, seed=1)
    if target == "folder":
        Path("data/old").rename("data/new")
    flags = () if target == "car" else ("--update",)
    receiver.get(sender.run("add", "data").text + path, server.address, *output, *flags)
    assert not list(Path("out").rglob("*.part"))


def test_mistakes_in_an_update_are_named(versions, receiver):
    server = versions.serve("data")
    for flags, message in [
        (["-o", "copy", "--delete"], "--delete requires --update"),
        (["-o", "copy", "--dry-run"], "--dry-run requires --update"),
        (["--car", "x.car", "--update"], "only a whole file or a folder can be updated"),
    ]:
        said = receiver.run("get", server.root, "--from", server.address, *flags, expect=2)
        assert message in said.stderr
