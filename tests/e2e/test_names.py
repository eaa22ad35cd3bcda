"""Names and their versions: publishing, fetching, listing, access and upkeep."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from harness.admin import Admin
from harness.dags import MEBIBYTE, write_noise
from harness.programs import ADMIN, LOOPBACK, assert_same_tree, run


@pytest.fixture
def data(cleanup):
    write_noise(Path("data/large"), MEBIBYTE)
    Path("data/inner").mkdir()
    Path("data/inner/note").write_text("first")
    return Path("data")


def publish(repo, *words, **options):
    return repo.run("add", "data", "--name", "set", "--json", *words, **options).done


def names_at(repo, server, *words, **options):
    lines = repo.run("ls", "--from", server.address, "--json", *words, **options).lines
    return [(one["name"], one["sequence"]) for one in lines]


def test_a_name_leads_to_the_newest_version(sender, receiver, data):
    first = publish(sender)
    assert first["root"] == receiver.run("add", data, "--profile", "sync").text
    assert publish(sender)["sequence"] == 1
    server = sender.serve()
    assert receiver.get("@set", server.address)["sequence"] == 1
    assert_same_tree(data, Path("set"))

    (data / "large").write_bytes(b"inserted" + (data / "large").read_bytes())
    (data / "inner/note").chmod(0o600)
    assert publish(sender)["sequence"] == 2
    assert "--update" in receiver.get("@set", server.address, expect=1)["error"]["message"]
    done = receiver.get("@set", server.address, "--update")
    assert (done["sequence"], done["changed"], done["wire_bytes"] < 200_000) == (2, 2, True)
    assert_same_tree(data, Path("set"))
    assert Path("set/inner/note").stat().st_mode & 0o777 == 0o600

    assert names_at(receiver, server) == [("set", 2)]
    assert "note" in receiver.run("ls", "@set/inner", "--from", server.address).text
    assert (
        receiver.run("get", "@set/inner/note", "--from", server.address, "-o", "-").text == "first"
    )
    assert sender.run("export", "@set/inner/note", "-o", "-").text == "first"
    assert "@set version 2 of " in sender.run("ls").text
    assert all(one["created"] for one in receiver.run("ls", "--json").lines)
    sender.run("verify", "@set")


def test_the_admin_api_pulls_by_name(sender, receiver, data):
    server, admin = sender.serve(data, "--name", "set"), Admin(receiver.serve(*ADMIN))
    pull = {"direction": "pull", "root": "@set", "addresses": [server.address]}
    started = admin.post("transfers", pull | {"output": str(Path("copy").resolve())}, 201)
    assert (
        admin.until(f"transfers/{started['id']}", lambda one: one["finished"])["root"]
        == server.root
    )
    assert_same_tree(data, Path("copy"))


def test_a_name_remembers_its_settings(sender, receiver, data):
    publish(sender, "--profile", "unixfs-v1-2025", "--versions", 2)
    (data / "new").write_text("new")
    assert publish(sender)["root"] == receiver.run("add", data).text
    assert [one["sequence"] for one in sender.run("ls", "--json").lines] == [2, 1]


def test_retained_versions_are_served_and_dropped_ones_are_collected(sender, new_repo, data):
    roots = []
    for number in range(3):
        write_noise(data / "large", MEBIBYTE, number + 10)
        shutil.copytree(data, f"kept{number}")
        roots.append(publish(sender, "--versions", 2)["root"])
    shutil.rmtree(data)
    assert sender.run("gc", "--json").done["bytes"] > MEBIBYTE
    (sender.path / "index.db").unlink()
    server = sender.serve()
    assert names_at(new_repo(), server) == [("set", 3), ("set", 2)]
    assert new_repo().get(roots[0], server.address, expect=1)["error"]["code"] == "not_found"
    for number in (1, 2):
        new_repo().get(roots[number], server.address, "-o", f"copy{number}")
        assert_same_tree(Path(f"kept{number}"), Path(f"copy{number}"))
        dates = {
            Path(top, "large").stat().st_mtime_ns for top in (f"kept{number}", f"copy{number}")
        }
        assert len(dates) == 1
    sender.run("verify")

    other = sender.run("add", "kept0/large").text
    assert "newest version" in sender.run("rm", roots[2], roots[1], other, expect=1).stderr
    assert [one["cid"] for one in sender.run("ls", "--json").lines] == [roots[2]]
    new_repo().get(roots[1], server.address, expect=1)
    sender.run("rm", "@set")
    assert names_at(new_repo(), server) == []
    Path("kept0").rename(data)
    assert publish(sender)["sequence"] == 4


def test_content_that_comes_back_after_a_collection_is_served(sender, receiver, data):
    write_noise(data / "inner/chunks", MEBIBYTE, 5)
    publish(sender)
    (data / "inner").rename("away")
    publish(sender)
    sender.run("gc")
    Path("away").rename(data / "inner")
    assert publish(sender)["status"] == "completed"
    receiver.get("@set", sender.serve().address)
    assert_same_tree(data, Path("set"))


def test_a_copy_never_goes_back(sender, receiver, new_repo, data):
    stale = new_repo()
    publish(stale, "--copy")
    publish(sender)
    (data / "inner/note").write_text("second")
    publish(sender)
    old, new = stale.serve().address, sender.serve().address
    assert receiver.get("@set", old, "--from", new)["sequence"] == 2
    refusal = receiver.get("@set", old, "--update", expect=1)["error"]["message"]
    assert "has had version 2" in refusal
    assert_same_tree(data, Path("set"))
    receiver.run("rm", "@set")
    assert receiver.get("@set", old, "--update")["sequence"] == 1


def test_an_interrupted_fetch_continues_with_a_newer_version(sender, receiver, data):
    write_noise(data / "large", 8 * MEBIBYTE)
    publish(sender)
    server = sender.serve()
    slow = receiver.start("get", "@set", "--from", server.address, "--limit-rate", "2MiB")
    slow.expect("progress", lambda line: line["bytes"] > 100_000)
    slow.stop(signal.SIGKILL)
    (data / "inner/note").write_text("second")
    publish(sender)
    receiver.get("@set", server.address)
    assert_same_tree(data, Path("set"))


def test_an_empty_source_is_published_only_on_request(sender, data):
    publish(sender)
    shutil.rmtree(data)
    (data / "mount-point").mkdir(parents=True)
    assert "--allow-empty" in publish(sender, expect=1)["error"]["message"]
    assert publish(sender, "--allow-empty")["sequence"] == 2


def test_names_are_under_the_rules_of_their_roots(sender, receiver, data):
    publish(sender)
    sender.run("add", data / "inner", "--name", "other")
    Path("token").write_text("a-token-for-mirrors")
    with sender.serve(data, "--name", "set", "--token-file", "token") as server:
        assert "access denied" in receiver.run("ls", "--from", server.address, expect=1).stderr
        assert receiver.get("@set", server.address, expect=1)["error"]["code"] == "rejected"
        assert names_at(receiver, server, "--token-file", "token") == [("set", 1)]
        done = receiver.get("@other", server.address, "--token-file", "token", expect=1)
        assert done["error"]["code"] == "not_found"


def test_a_grant_for_a_name_covers_its_later_versions(sender, receiver, new_repo, data):
    publish(sender)
    sender.run("add", data / "inner", "--name", "other", "--private")
    server = sender.serve()
    granted = sender.run("access", "grant", "@set", "--label", "partner", "--json").done
    assert (granted["name"], granted["root"], granted["served"]) == ("set", None, True)
    (data / "later").write_text("for the partner")
    root = publish(sender)["root"]
    stranger = new_repo()
    assert names_at(stranger, server) == []
    for target in ("@set", root):
        assert stranger.get(target, server.address, expect=1)["error"]["code"] == "not_found"

    receiver.run("get", granted["ticket"])
    assert_same_tree(data, Path("set"))
    holder = {**os.environ, "DAGFERRY_TOKEN": granted["token"]}
    assert names_at(receiver, server, env=holder) == [("set", 2)]
    sender.run("access", "revoke", "partner")
    receiver.run("get", granted["ticket"], "--update", expect=1)
    sender.run("rm", "@set")
    (data / "later").write_text("still private")
    publish(sender)
    assert names_at(stranger, server) == []


def test_a_grant_for_one_version_covers_no_other(sender, receiver, data):
    first = publish(sender, "--versions", 2)["root"]
    (data / "later").write_text("not for the partner")
    second = publish(sender)["root"]
    server = sender.serve()
    granted = sender.run("access", "grant", first, "--label", "partner", "--json").done
    receiver.run("get", granted["ticket"], "-o", "copy")
    holder = {**os.environ, "DAGFERRY_TOKEN": granted["token"]}
    assert names_at(receiver, server, env=holder) == []
    receiver.get(second, server.address, env=holder, expect=1)


def test_a_mirror_shares_the_name_and_keeps_a_private_one_private(sender, new_repo, data):
    publish(sender)
    source, mirror, reader = sender.serve(), new_repo(), new_repo()
    mirror.get("@set", source.address, "-o", "mirrored")
    server = mirror.serve()
    assert names_at(reader, server) == []
    for number in (1, 2):
        done = mirror.get("@set", source.address, "-o", "mirrored", "--update", "--share")
        assert done["wire_bytes"] < 100_000
        mirror.run("gc")
        assert reader.get("@set", server.address, "--update")["sequence"] == number
        assert_same_tree(data, Path("set"))
        assert Path("set/large").stat().st_mtime_ns == (data / "large").stat().st_mtime_ns
        (data / "new").write_text(str(number))
        publish(sender)

    ticket = sender.run("access", "grant", "@set", "--label", "mirror", "--json").done["ticket"]
    mirror.run("get", ticket, "-o", "mirrored", "--update", "--share")
    assert names_at(reader, server) == []


def test_a_source_cannot_have_a_mirror_share_its_private_blocks(sender, receiver, new_repo, data):
    secret = write_noise(data / "secret", 1000, 7)
    shutil.copy(secret, "private")
    cid = receiver.run("add", "private", "--private").text
    root = sender.run("add", data).text
    secret.unlink()
    done = receiver.get(root, sender.serve().address, "-o", "copy", "--share", expect=3)
    assert [one["cid"] for one in done["missing"]] == [cid]
    new_repo().get(cid, receiver.serve().address, expect=1)


def test_a_send_whose_files_change_delivers_one_whole_version(sender, receiver, data):
    sending = sender.start("send", "--listen", LOOPBACK, data).until_ready()
    (data / "inner/note").write_text("rewritten, as git does with its index")
    (data / "large").rename(data / "renamed")
    Path(data / "inner/new").write_text("what the new index refers to")
    ticket = sending.ready["ticket"]
    assert "has changed" in receiver.run("get", ticket, "-o", "copy").stderr
    assert_same_tree(data, Path("copy"))
    assert sending.wait().code == 0


def test_a_changed_send_deletes_nothing_of_the_receivers_own(sender, receiver, data):
    sending = sender.start("send", "--listen", LOOPBACK, data).until_ready()
    (data / "inner/note").write_text("changed")
    Path("copy").mkdir()
    Path("copy/mine").write_text("mine")
    receiver.run("get", sending.ready["ticket"], "-o", "copy", "--force")
    Path("copy/mine").unlink()
    assert_same_tree(data, Path("copy"))


def test_mistakes_are_named(sender, data):
    os.mkdir("two words")
    for words, code, said in (
        (["add", data, "--name", "a/b"], 2, "is not a name"),
        (["add", data, "--versions", 2], 2, "--name"),
        (["add", data, "--name", "set", "--versions", 0], 2, "1 to 1000 versions"),
        (["get", "@set"], 1, "--from"),
        (["get", "@set", "--from", "http://127.0.0.1:1"], 2, "gateway has no names"),
        (["get", "@set", "--update", "--follow"], 2, "another peer"),
        (["get", "bafkqaaa", "-o", "-", "--share"], 2, "can be shared"),
        (["rm", "@set"], 1, "not a name of this repo"),
        (["access", "grant", "@set", "--label", "a"], 1, "not a name of this repo"),
        (["serve", "--watch", "--listen", LOOPBACK], 2, "needs a path"),
        (["serve", "two words", "--watch", "--listen", LOOPBACK], 2, "give one with --name"),
        (["serve", data, "two words", "--name", "a", "--listen", LOOPBACK], 2, "exactly one"),
    ):
        assert said in run(*sender.words(*words), expect=code).stderr
