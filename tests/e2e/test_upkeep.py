"""`rm`, `gc` and `verify`."""

import os
import shutil
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE, Dag, cbor, varint, write_noise, write_random
from harness.programs import assert_same_tree


def pack_bytes(repo):
    return sum(path.stat().st_size for path in (repo.path / "packs").iterdir())


def flip_byte(path, offset):
    with path.open("r+b") as file:
        byte = os.pread(file.fileno(), 1, offset)
        os.pwrite(file.fileno(), bytes([byte[0] ^ 1]), offset)


def faults_of(repo, *words):
    return [line["code"] for line in repo.run("verify", "--json", *words, expect=1).lines[:-1]]


@pytest.fixture
def photos(cleanup):
    write_noise(Path("photos/2026/large.raw"), 5 * MEBIBYTE)
    Path("photos/notes.txt").write_text("notes")
    return Path("photos")


def test_rm_and_gc_give_space_back_and_keep_what_is_shared(sender, receiver, photos):
    write_noise(Path("old/only"), 20 * MEBIBYTE, seed=1)
    shutil.copy(photos / "2026/large.raw", "old/common")
    old, kept = (sender.run("add", "--copy", path).text for path in ("old", photos))
    server = sender.serve()
    assert sender.run("gc", "--json").done["bytes"] == 0

    sender.run("rm", old)
    assert receiver.get(old, server.address, expect=1)["error"]["code"] == "not_found"
    assert "is not a root" in sender.run("rm", old, expect=1).stderr
    assert sender.run("gc", "--json").done["bytes"] >= 20 * MEBIBYTE
    assert 5 * MEBIBYTE < pack_bytes(sender) < 5.1 * MEBIBYTE
    assert sorted(os.listdir("old")) == ["common", "only"]
    photos.rename("moved")
    receiver.get(kept, server.address, "-o", "copy")
    assert_same_tree(Path("moved"), Path("copy"))
    sender.run("verify")


def test_gc_leaves_every_kind_of_users_file(sender, receiver, photos):
    source = sender.serve(photos)
    inbox = receiver.serve("--accept-push", "any", "--inbox", "inbox")
    sender.push(photos, inbox.address)
    receiver.get(source.root, source.address, "-o", "copy")
    receiver.get(source.root, source.address, "--car", "copy.car")
    shutil.copytree(photos, "mine")
    receiver.run("add", "mine")
    car = Path("copy.car").read_bytes()

    receiver.run("rm", source.root)
    receiver.run("gc")
    assert (receiver.run("ls").text, pack_bytes(receiver)) == ("", 0)
    assert "not found" in receiver.run("export", source.root, "-o", "x", expect=1).stderr
    for folder in ("inbox/photos", "copy", "mine"):
        assert_same_tree(photos, Path(folder))
    assert Path("copy.car").read_bytes() == car


def test_what_was_collected_can_be_added_again(sender, photos):
    root = sender.run("add", photos).text
    leaf = write_noise(Path("first-chunk"), MEBIBYTE)
    # The large file keeps its record for this block's sake, and loses its inner node.
    sender.run("add", leaf)
    sender.run("rm", root)
    sender.run("gc")
    assert sender.run("add", photos).text == root
    sender.run("export", root, "-o", "copy")
    assert_same_tree(photos, Path("copy"))


def test_a_download_stays_until_it_is_deleted_and_a_stream_does_not(sender, receiver):
    server = sender.serve(write_random(Path("data"), 5 * MEBIBYTE), "--profile", "unixfs-v0-2015")
    receiver.run("get", server.root, "--from", server.address, "--car", "-")
    assert receiver.run("gc", "--json").done["bytes"] > 5 * MEBIBYTE

    receiver.get(server.root, server.address, "-o", "copy")
    receiver.run("gc")
    assert receiver.get(server.root, server.address, "-o", "copy")["wire_bytes"] == 0
    Path("copy").unlink()
    receiver.run("gc")
    assert (receiver.run("ls").text, pack_bytes(receiver)) == ("", 0)


def test_one_root_of_a_car_can_go_and_so_can_a_car_without_roots(sender, receiver):
    dag = Dag()
    common, secret = dag.add(b"common"), dag.add(b"secret")
    first, second = dag.value([common]), dag.value([common, secret])
    sender.run("add", dag.car(Path("two.car"), first, second))
    server = sender.serve()
    sender.run("rm", str(second))
    assert receiver.get(str(first), server.address, "--car", "first.car")["blocks"] == 2
    receiver.get(str(secret), server.address, expect=1)

    sender.run("add", dag.car(Path("rootless.car")))
    sender.run("rm", str(secret))
    receiver.get(str(secret), server.address, expect=1)
    assert [one["cid"] for one in sender.run("ls", "--json").lines] == [str(first)]


def test_gc_keeps_what_lies_beside_a_block_that_does_not_decode(sender, receiver):
    dag = Dag()
    root = dag.value({"a": dag.add(b"\xff no CBOR", 0x71), "b": dag.value([dag.add(b"leaf")])})
    server = sender.serve(dag.car(Path("odd.car"), root))
    receiver.run("add", "--copy", "odd.car", expect=1)
    receiver.get(f"{root}/b", server.address, "--car", "b.car")
    receiver.run("gc")
    assert receiver.get(f"{root}/b", server.address, "--car", "again.car")["wire_bytes"] == 0


def test_gc_is_quick_among_many_blocks_that_do_not_decode(sender):
    dag = Dag()
    root = dag.value([dag.add(b"\xff %d" % number, 0x71) for number in range(10_000)])
    sender.run("add", "--copy", dag.car(Path("odd.car"), root), expect=1)
    before = pack_bytes(sender)
    sender.run("gc")
    assert pack_bytes(sender) == before > 0


def test_a_root_can_go_from_a_car_whose_other_roots_do_not_decode(sender):
    dag = Dag()
    first, second = (dag.add(b"\xff %d" % number, 0x71) for number in range(2))
    sender.run("add", dag.car(Path("odd.car"), first, second), expect=1)
    sender.run("rm", str(first))
    assert [one["cid"] for one in sender.run("ls", "--json").lines] == [str(second)]


@pytest.mark.parametrize("push", [False, True], ids=["get", "push"])
def test_gc_beside_a_running_transfer(sender, receiver, proxy, push):
    data = write_random(Path("data"), 24 * MEBIBYTE)
    legacy = ["--profile", "unixfs-v0-2015"]
    junk = write_noise(Path("junk"), 16 * MEBIBYTE, seed=1)
    junk_roots = [repo.run("add", "--copy", junk).text for repo in (sender, receiver)]
    root = sender.run("add", *legacy, data).text
    server = receiver.serve("--accept-push", "any") if push else sender.serve()
    link = proxy(server.address, 12 * MEBIBYTE, push=push)
    if push:
        running = sender.start("push", root, "--to", link.address)
    else:
        running = receiver.start("get", root, "--from", link.address, "-o", "copy")
    link.until_holding()
    held = receiver.until_transfer(lambda one: one["bytes"] > 11 * MEBIBYTE)["bytes"]
    assert "a transfer is writing" in receiver.run("rm", root, expect=1).stderr

    for repo, junk_root in zip((sender, receiver), junk_roots, strict=True):
        repo.run("rm", junk_root)
        collected = repo.run("gc", "--json").done
        assert (collected["bytes"] >= 16 * MEBIBYTE, collected["skipped_packs"]) == (True, 0)
    assert pack_bytes(receiver) >= held - MEBIBYTE
    link.release()
    done = running.expect("done")
    assert (done["status"], done["restarts"]) == ("completed", 0)
    assert link.data_bytes < 25 * MEBIBYTE
    receiver.run("export", root, "-o", "exported")
    assert_same_tree(data, Path("exported"))


def test_gc_keeps_an_interrupted_get(sender, receiver, proxy):
    data = write_random(Path("data"), 16 * MEBIBYTE)
    server = sender.serve(data, "--profile", "unixfs-v0-2015")
    link = proxy(server.address, 8 * MEBIBYTE)
    running = receiver.start("get", server.root, "--from", link.address, "-o", "copy")
    running.expect("progress", lambda line: line["bytes"] > 7 * MEBIBYTE)
    running.stop(signal.SIGINT)
    receiver.run("transfers", "cancel", "--older-than", "0s")
    receiver.run("gc")
    assert receiver.get(server.root, server.address, "-o", "copy")["wire_bytes"] < 9.5 * MEBIBYTE
    assert_same_tree(data, Path("copy"))


def test_verify_finds_a_corrupt_pack_and_a_get_repairs_it(sender, receiver, new_repo, photos):
    source = sender.serve(photos)
    server = receiver.serve("--accept-push", "any")
    sender.push(photos, server.address)
    other = receiver.run("add", write_noise(Path("other"), 10)).text
    assert receiver.run("verify", "--json").done["bytes"] > 5 * MEBIBYTE
    flip_byte(next((receiver.path / "packs").iterdir()), 2 * MEBIBYTE)

    receiver.run("verify", other)
    assert faults_of(receiver, source.root) == ["corrupt_pack", "incomplete_root"]
    assert "first at '2026/large.raw'" in receiver.run("verify", expect=1).text
    assert (
        new_repo().get(source.root, server.address, "-o", "partial", expect=3)["missing_count"] == 1
    )

    receiver.get(source.root, source.address, "-o", "again")
    receiver.run("verify")
    new_repo().get(source.root, server.address, "-o", "copy")
    assert_same_tree(photos, Path("copy"))


def test_adding_again_repairs_a_corrupt_copy(sender, photos):
    root = sender.run("add", "--copy", "--profile", "unixfs-v0-2015", photos).text
    flip_byte(next((sender.path / "packs").iterdir()), 2 * MEBIBYTE)
    assert faults_of(sender) == ["corrupt_pack", "incomplete_root"]
    assert sender.run("add", "--copy", "--profile", "unixfs-v0-2015", photos).text == root
    sender.run("verify")


@pytest.mark.parametrize("flag", ["-o", "--car"])
@pytest.mark.parametrize("silently", [False, True], ids=["edit", "rot"])
def test_verify_finds_a_damaged_download_and_its_remedy_works(
    sender, receiver, photos, flag, silently
):
    server = sender.serve(photos)
    receiver.get(server.root, server.address, flag, "copy")
    file = Path("copy/2026/large.raw" if flag == "-o" else "copy").resolve()
    original = file.read_bytes()
    flip_byte(file, 2 * MEBIBYTE + 1000)
    if silently:
        # A disk that goes bad leaves the times alone. We can only make the record agree with them.
        now = file.stat()
        times = (f"{one // 10**9}.{one % 10**9}" for one in (now.st_mtime_ns, now.st_ctime_ns))
        fingerprint = " ".join([str(now.st_ino), str(now.st_size), *times])
        with closing(sqlite3.connect(receiver.path / "index.db")) as index, index:
            index.execute(
                "UPDATE files SET fingerprint = ? WHERE path = ?",
                (fingerprint.encode(), bytes(file)),
            )
            index.commit()
            # This drops the checksums, which the edit has spoilt.
            index.execute("VACUUM")

    for _ in range(2):
        fault = receiver.run("verify", "--json", expect=1).lines[0]
        assert fault["code"] == ("corrupt_file" if silently else "changed_file")
        assert f"{file}' " in fault["message"]
    remedy = fault["remedy"].split("'")[1].replace("ADDRESS", server.address).split()[1:]
    assert ("--force" in remedy) != silently
    assert receiver.run(*remedy, "--json").done["wire_bytes"] < 1.1 * MEBIBYTE
    assert file.read_bytes() == original
    receiver.run("verify")


def test_verify_finds_a_changed_or_missing_source_and_a_get_repairs_it(sender, receiver, photos):
    shutil.copytree(photos, "backup")
    server = sender.serve("backup")
    root = receiver.run("add", photos).text
    flip_byte(photos / "2026/large.raw", 0)
    (photos / "notes.txt").unlink()
    assert faults_of(receiver) == ["changed_file", "missing_file", "incomplete_root"]
    receiver.get(root, server.address, "-o", photos, "--force")
    assert_same_tree(Path("backup"), photos)
    receiver.run("verify")


def test_gc_deletes_what_a_crash_or_a_bad_import_left(sender):
    dag = Dag()
    car = dag.car(Path("cut.car"), dag.add(b"x" * MEBIBYTE))
    car.write_bytes(car.read_bytes() + varint(99) + cbor(0))
    sender.run("add", "--copy", car, expect=1)
    assert pack_bytes(sender) > MEBIBYTE
    (sender.path / "packs/notes.txt").write_text("mine")
    sender.run("gc")
    assert os.listdir(sender.path / "packs") == ["notes.txt"]


def completeness(repo):
    return {line["cid"]: line["complete"] for line in repo.run("ls", "--json").lines}


def assert_healthy(repo):
    for command in ("doctor", "verify"):
        assert repo.run(command, "--json").lines[:-1] == []


@pytest.mark.parametrize("moved", ["photos/notes.txt", "photos/2026", "photos"])
def test_a_rename_that_is_added_again_loses_nothing(sender, photos, moved):
    old = sender.run("add", photos).text
    Path(moved).rename(f"{moved} renamed")
    assert completeness(sender) == {old: False}
    new = sender.run("add", photos if photos.exists() else "photos renamed").text
    assert completeness(sender) == {old: True, new: True}
    assert_healthy(sender)
    if new != old:
        sender.run("rm", old)
    sender.run("gc")
    assert_healthy(sender)


@pytest.mark.parametrize("moved", ["inbox/photos", "inbox/photos/2026"])
def test_taking_an_upload_out_of_the_inbox_is_no_fault(sender, receiver, photos, moved):
    inbox = receiver.serve("--accept-push", "any", "--inbox", "inbox")
    root = sender.push(photos, inbox.address)["root"]
    Path(moved).rename("taken")
    assert_healthy(receiver)
    assert completeness(receiver) == {root: False}
    receiver.run("gc")
    assert list(completeness(receiver)) == ([root] if Path("inbox/photos").exists() else [])
    assert_healthy(receiver)


def test_ls_and_doctor_blame_only_the_root_that_an_edit_broke(sender, photos):
    old = sender.run("add", photos).text
    (photos / "notes.txt").write_text("other")
    new = sender.run("add", photos).text
    assert completeness(sender) == {old: False, new: True}
    (finding,) = sender.run("doctor", "--json", expect=1).lines[:-1]
    assert old in finding["message"] and new not in finding["message"] + finding["remedy"]

    (photos / "notes.txt").write_text("notes")
    sender.run("add", photos)
    assert completeness(sender) == {old: True, new: False}
    sender.run("rm", new)
    (photos / "2026/large.raw").touch()
    assert completeness(sender) == {old: True}
    assert_healthy(sender)


def test_ls_follows_a_root_that_lies_in_two_cars(sender):
    top, rest = Dag(), Dag()
    leaf = rest.add(b"leaf")
    root = top.value([leaf])
    sender.run("add", top.car(Path("top.car"), root), expect=3)
    assert completeness(sender) == {str(root): False}
    sender.run("add", rest.car(Path("rest.car"), leaf))
    assert completeness(sender)[str(root)]
    sender.run("rm", str(leaf))
    assert completeness(sender) == {str(root): False}


@pytest.mark.parametrize("command", ["doctor", "verify"])
def test_findings_are_grouped_by_root_and_cause(sender, command):
    files = [write_noise(Path(f"many/{number}"), 100, number) for number in range(50)]
    sender.run("add", "many")
    for file in files[:30]:
        file.unlink()
    for file in files[30:]:
        flip_byte(file, 0)
    *findings, done = sender.run(command, "--json", expect=1).lines
    assert [one["code"] for one in findings] == ["changed_file", "missing_file", "incomplete_root"]
    assert "like 29 other files" in findings[1]["message"]
    assert done["error"]["message"] == "found 3 faults"


def test_verify_finds_that_a_car_without_roots_is_gone(sender):
    dag = Dag()
    dag.add(b"block")
    sender.run("add", dag.car(Path("rootless.car")))
    assert_healthy(sender)
    Path("rootless.car").unlink()
    assert faults_of(sender) == ["missing_file"]
