"""Damage to a repo's files is noticed, costs what it touches, and has a remedy that works."""

import re
import shlex
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from harness.dags import Dag, write_noise
from harness.programs import ADMIN, LOOPBACK, assert_same_tree

PAGE = 4096


def delete(path):
    path.unlink()


def empty(path):
    path.write_bytes(b"")


def halve(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def flip(path, offset, bit=1):
    overwrite(path, offset, bytes([path.read_bytes()[offset] ^ bit]))


def flip_middle(path):
    flip(path, path.stat().st_size // 2)


def spoil_first_page(path):
    overwrite(path, 0, b"\xa5" * PAGE)


def page_of(path, table):
    with closing(sqlite3.connect(f"file:{path}?immutable=1", uri=True)) as database:
        query = "SELECT rootpage FROM sqlite_schema WHERE name = ?"
        return (database.execute(query, (table,)).fetchone()[0] - 1) * PAGE


def spoil_table(path, table=None):
    table = table or {"repo": "shares", "journal": "transfers", "index": "pages"}[path.stem]
    overwrite(path, page_of(path, table), b"\xa5" * PAGE)


def findings(repo, command="doctor"):
    return repo.run(command, "--json", expect=None).lines[:-1]


def codes(repo, command="doctor"):
    return [finding["code"] for finding in findings(repo, command)]


def follow(repo, remedy, address=""):
    """Runs the commands that a remedy names, short of forgetting the root."""
    for command in re.findall(r"'dagferry ([^']*)'", remedy.replace("ADDRESS", address)):
        if not command.startswith("rm "):
            repo.run(*shlex.split(command))


def assert_remedies_work(repo, address=""):
    for finding in findings(repo):
        follow(repo, finding["remedy"], address)
    assert findings(repo) == []


def is_served(client, server, root):
    words = ("get", root, "--from", server.address, "--car", "/dev/null")
    return client.run(*words, expect=None).code == 0


def the_pack(repo, holding=b""):
    (pack,) = (one for one in (repo.path / "packs").iterdir() if holding in one.read_bytes())
    return pack


@pytest.fixture
def private(cleanup):
    write_noise(Path("private/inner/secret"), 3000, seed=1)
    write_noise(Path("private/other"), 3000, seed=2)
    return Path("private")


@pytest.mark.parametrize("harm", [delete, empty, halve, spoil_first_page, spoil_table])
@pytest.mark.parametrize("name", ["repo.db", "journal.db", "index.db"])
def test_a_damaged_database_loses_no_data_and_opens_nothing(
    sender, receiver, new_repo, private, name, harm
):
    root = receiver.run("add", "--copy", private).text
    source = sender.serve(write_noise(Path("theirs"), 100, seed=3))
    receiver.get(source.root, source.address, "-o", "fetched")
    harm(receiver.path / name)

    assert "damaged" in receiver.run("export", root, "-o", "exported").stderr
    assert_same_tree(private, Path("exported"))
    lost = {"repo.db": ["damaged_catalog"], "journal.db": ["damaged_journal"], "index.db": []}
    # Half of a small journal may have only indexes, which are made again.
    lost_nothing = (name, harm) == ("journal.db", halve) and not codes(receiver)
    assert receiver.transfers() if lost_nothing else codes(receiver) == lost[name]
    receiver.run("gc", expect=1 if name == "repo.db" else 0)
    receiver.run("export", root, "--car", "/dev/null")

    server = receiver.serve(write_noise(Path("public"), 100, seed=4))
    served = [is_served(new_repo(), server, cid) for cid in (server.root, root, source.root)]
    assert served == [True, False, False]
    assert_remedies_work(receiver)
    receiver.get(source.root, source.address, "-o", "again")
    receiver.run("gc")


@pytest.mark.parametrize("table", ["shares", "roots", "shares_by_key", "outputs"])
def test_one_bad_page_of_the_catalog_forgets_no_added_root(sender, private, table):
    root = sender.run("add", "--copy", private).text
    spoil_table(sender.path / "repo.db", table)
    assert_remedies_work(sender)
    assert [line["cid"] for line in sender.run("ls", "--json").lines] == [root]
    sender.run("gc")
    sender.run("export", root, "-o", "exported")


def test_a_flipped_bit_in_a_database_is_corrected(sender, new_repo, private):
    first = sender.serve(private)
    first.stop()
    catalog = sender.path / "repo.db"
    sound = catalog.read_bytes()
    # A row starts with the types of its values, among which 8 stands for 0 and 9 for 1.
    key = sound.index(b"tree ", page_of(catalog, "shares"))
    added = sound.rindex(b"\x08", key - 6, key)
    for offset, bit in [(added, 1), (16, 16), (20, 8), (63, 1), (PAGE - 1, 4)]:
        flip(catalog, offset, bit)
        listed = sender.run("ls", "--json")
        assert "was corrected" in listed.stderr or "without loss" in listed.stderr
        assert listed.done["origin"] == "served"
    assert not is_served(new_repo(), sender.serve(), first.root)


@pytest.mark.parametrize("harm", [delete, halve, flip_middle])
@pytest.mark.parametrize("name", ["repo.db-wal", "index.db-wal"])
def test_a_log_that_is_damaged_after_a_kill_is_noticed(sender, new_repo, private, name, harm):
    removed = sender.run("add", write_noise(Path("removed"), 100, seed=5)).text
    daemon = sender.serve()
    sender.run("rm", removed)
    root = sender.run("add", "--copy", private).text
    daemon.stop(signal.SIGKILL)
    harm(sender.path / name)

    assert "damaged" in sender.run("gc", expect=None).stderr
    sender.run("add", "--copy", write_noise(Path("later"), 100, seed=6))
    sender.run("export", root, "-o", "exported")
    assert_same_tree(private, Path("exported"))
    assert not is_served(new_repo(), sender.serve(), removed)
    assert_remedies_work(sender)


@pytest.mark.parametrize("harm", [delete, empty, spoil_table])
def test_doctor_finds_damage_under_a_running_daemon(sender, private, harm):
    sender.run("add", private)
    daemon = sender.serve()
    harm(sender.path / "journal.db")
    (finding,) = findings(sender)
    assert finding["code"] == "damaged_journal" and "stop any serve" in finding["remedy"]
    daemon.stop()
    follow(sender, finding["remedy"])
    assert findings(sender) == []


def test_a_catalog_from_a_backup_gives_no_share_an_old_id(sender, new_repo, private):
    sender.run("ls")
    backup = {path: path.read_bytes() for path in sender.path.glob("repo.db*")}
    root = sender.run("add", private).text
    for path, content in backup.items():
        path.write_bytes(content)
    assert not is_served(new_repo(), sender.serve(write_noise(Path("public"), 100)), root)


@pytest.mark.parametrize("source", ["file", "touched file", "stream"])
def test_a_rebuild_does_not_share_what_was_only_fetched(sender, receiver, new_repo, source):
    whole, part = Dag(), Dag()
    secret = whole.add(b"secret")
    root = whole.value([secret])
    car = part.car(Path("part.car"), part.value([secret]))
    if source == "stream":
        receiver.run("add", "-", input=car.read_bytes(), expect=3)
    else:
        receiver.run("add", car, expect=3)
    receiver.get(str(root), sender.serve(whole.car(Path("whole.car"), root)).address, "--car", "a")
    if source == "touched file":
        car.touch()
    delete(receiver.path / "index.db")
    server = receiver.serve()
    assert not is_served(new_repo(), server, str(secret))
    assert not is_served(new_repo(), server, str(root))
    receiver.run("gc")
    receiver.run("export", str(root), "--car", "/dev/null")


@pytest.mark.parametrize("bit", [1, 64, 128])
def test_a_bad_length_in_a_pack_costs_no_block(sender, private, bit):
    root = sender.run("add", "--copy", private).text
    pack = the_pack(sender)
    # The first section follows the header, whose length is its first byte.
    flip(pack, 1 + pack.read_bytes()[0], bit)
    damaged = pack.read_bytes()
    delete(sender.path / "index.db")
    sender.run("add", "--copy", write_noise(Path("later"), 100))
    assert pack.read_bytes().startswith(damaged)
    sender.run("gc")
    sender.run("export", root, "-o", "exported")
    assert_same_tree(private, Path("exported"))


def test_a_stretch_of_noise_in_a_pack_costs_only_its_blocks(sender):
    dag = Dag()
    leaves = [dag.add(b"leaf %03d" % number) for number in range(200)]
    root = sender.run("add", "-", input=dag.car(Path("a.car"), dag.value(leaves)).read_bytes()).text
    pack = the_pack(sender)
    start, end = (pack.read_bytes().index(b"leaf %03d" % number) for number in (50, 59))
    overwrite(pack, start, write_noise(Path("noise"), end + 1 - start).read_bytes())
    delete(sender.path / "index.db")
    done = sender.run("export", root, "--car", "out.car", "--json", expect=3).done
    assert [one["cid"] for one in done["missing"]] == [str(leaf) for leaf in leaves[50:60]]


@pytest.mark.parametrize("rebuilt", [False, True], ids=["index kept", "index lost"])
@pytest.mark.parametrize("origin", ["added", "fetched"])
def test_gc_keeps_what_lies_under_a_damaged_block(sender, receiver, new_repo, origin, rebuilt):
    Path("tree/damage me").mkdir(parents=True)
    Path("tree/damage me/file").write_bytes(b"x" * 50_000)
    # With this profile, a file's data goes into the packs.
    words = ("tree", "--profile", "unixfs-v0-2015")
    source = sender.serve(*words)
    root = source.root
    if origin == "added":
        receiver.run("add", *words)
    else:
        receiver.get(root, source.address, "-o", "copy")
    pack = the_pack(receiver, b"x" * 50_000)
    flip(pack, pack.read_bytes().index(b"\x12\x09damage me") + 2)
    if rebuilt:
        delete(receiver.path / "index.db")

    collected = receiver.run("gc", expect=None)
    assert the_pack(receiver, b"x" * 50_000)
    if collected.code != 0:
        follow(receiver, collected.stderr, source.address)
    assert_remedies_work(receiver, source.address)
    receiver.run("gc")
    receiver.run("export", root, "--car", "/dev/null")
    assert is_served(new_repo(), receiver.serve(), root) == (origin == "added")


@pytest.mark.parametrize("harm", [delete, empty, halve, flip_middle])
@pytest.mark.parametrize("way", ["remedy", "add"])
def test_a_damaged_pack_is_found_and_made_good(sender, receiver, private, harm, way):
    root = receiver.run("add", "--copy", private).text
    harm(the_pack(receiver))
    assert codes(receiver, "verify")[:2] == ["corrupt_pack", "incomplete_root"]
    assert receiver.run("ls", "--json").done["complete"] is False
    if way == "add":
        receiver.run("add", "--copy", private)
        receiver.run("gc")
    else:
        assert_remedies_work(receiver, sender.serve(private).address)
    assert findings(receiver) + findings(receiver, "verify") == []
    receiver.run("export", root, "-o", "exported")
    assert_same_tree(private, Path("exported"))


@pytest.mark.parametrize("harm", [delete, empty, halve, flip_middle])
def test_a_damaged_key_never_changes_the_peer_id_unasked(sender, private, harm):
    root = sender.run("add", private).text
    peer = sender.run("id").text
    key = sender.path / "identity.key"
    backup = key.read_bytes()
    harm(key)
    assert "dagferry doctor" in sender.run("id", expect=1).stderr
    sender.run("export", root, "-o", "exported")
    assert codes(sender) == ["damaged_identity"]

    key.write_bytes(backup)
    assert sender.run("id").text == peer
    harm(key)
    assert_remedies_work(sender)
    assert sender.run("id").text != peer


@pytest.mark.parametrize("harm", [empty, halve])
def test_an_admin_token_that_was_cut_short_is_replaced(sender, harm):
    sender.serve(*ADMIN).stop()
    token = sender.path / "admin.token"
    size = token.stat().st_size
    harm(token)
    assert "admin.token" in sender.serve(*ADMIN).stop().stderr
    assert token.stat().st_size == size


@pytest.mark.parametrize("harm", [delete, halve])
def test_space_that_was_set_aside_is_made_up_again(sender, private, harm):
    sender.run("add", private)
    sizes = {path: path.stat().st_size for path in (sender.path / "spare", sender.path / "reserve")}
    for path in sizes:
        harm(path)
    sender.run("gc")
    assert {path: path.stat().st_size for path in sizes} == sizes


def test_an_emptied_configuration_does_not_open_the_repo_to_all(sender, receiver):
    root = sender.run("add", write_noise(Path("private"), 100)).text
    (sender.path / "config.toml").write_text("")
    assert "access rules" in sender.run("serve", "--listen", LOOPBACK, expect=2, seconds=60).stderr
    sender.run("export", root, "-o", "copy")
    (sender.path / "config.toml").unlink()
    receiver.get(root, sender.serve().address, "-o", "fetched")
