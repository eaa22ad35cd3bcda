"""`diff` between CIDs, names and paths."""

import itertools
import random
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE, write_noise
from harness.programs import run

EXPECTED = [
    "changed  becomes-folder",
    "changed  in/edited",
    "changed  in/grown",
    "changed  link",
    "added    new",
    "removed  old",
]


@pytest.fixture
def versions(cleanup):
    for seed, name in enumerate(("in/same", "in/edited", "in/grown")):
        write_noise(Path("before", name), 3 * MEBIBYTE, seed=seed)
    for name in ("old/a", "becomes-folder", "small"):
        write_noise(Path("before", name), 10)
    Path("before/empty").touch()
    Path("before/link").symlink_to("here")
    script = """cp -a before after; cd after; rm -r old link becomes-folder; ln -s there link
        mkdir -p new/in becomes-folder; echo more >>in/grown; chmod 600 small; touch in/same
        printf edit | dd of=in/edited bs=1 seek=2000000 conv=notrunc"""
    run("sh", "-ec", script)


def differences(repo, *words, expect=1):
    return repo.run("diff", *words, expect=expect).text.splitlines()


def sent_bytes(repo):
    return sum(one["wire_bytes"] for one in repo.transfers())


def test_all_kinds_of_operand_agree_whatever_their_profiles(sender, versions):
    profiles = ("unixfs-v1-2025", "unixfs-v0-2015", "sync")
    forms = {
        path: [
            path,
            *(sender.run("add", path, "--profile", one, "--copy").text for one in profiles),
        ]
        for path in ("before", "after")
    }
    for before, after in itertools.product(*forms.values()):
        assert differences(sender, before, after) == EXPECTED, (before, after)
    for one, other in itertools.combinations(forms["before"], 2):
        assert differences(sender, one, other, expect=0) == []


@pytest.mark.parametrize("profile", ["unixfs-v1-2025", "sync"])
def test_it_fetches_only_what_differs(sender, new_repo, versions, profile):
    before = sender.run("add", "before", "--profile", profile).text
    sender.run("add", "after", "--name", "data", "--profile", profile)
    source = ("--from", sender.serve().address)
    for operand in (before, "before"):
        receiver = new_repo()
        assert differences(receiver, operand, "@data", *source) == EXPECTED
        assert 0 < sent_bytes(receiver) < 200_000
    assert differences(receiver, "before/in", "@data/in", *source, "--exclude", "gr*") == [
        "changed  edited"
    ]
    assert differences(receiver, "@data/small", "before/small", *source, expect=0) == []
    assert receiver.run("diff", "before/small", "@data", *source, "--json", expect=1).lines == [
        {"kind": "changed", "path": "."}
    ]


def test_equal_bytes_in_other_blocks_are_compared_across_the_network(sender, receiver, versions):
    roots = [
        sender.run("add", "before", "--profile", one).text for one in ("unixfs-v0-2015", "sync")
    ]
    assert differences(receiver, *roots, "--from", sender.serve().address, expect=0) == []


def test_a_sharded_folder_costs_only_its_changed_shards(sender, receiver):
    Path("many").mkdir()
    names = [f"{'x' * 200}{number}" for number in range(3000)]
    for name in names:
        Path("many", name).write_text(name)
    before = sender.run("add", "many", "--copy").text
    edited, removed = random.Random(1).sample(names, 2)
    Path("many", edited).write_text("edited")
    Path("many", removed).unlink()
    after = sender.run("add", "many").text
    found = differences(receiver, before, after, "--from", sender.serve().address)
    assert sorted(found) == [f"changed  {edited}", f"removed  {removed}"]
    assert sent_bytes(receiver) < 60_000


def test_trouble_exits_2_and_shares_nothing(sender, receiver, versions):
    assert "No such file" in sender.run("diff", "before", "nowhere", expect=2).stderr
    absent = receiver.run("add", "after").text
    assert "not found" in sender.run("diff", "before", absent, expect=2).stderr
    root = receiver.run("add", "before", "--only-hash").text
    server = sender.serve()
    assert receiver.get(root, server.address, "-o", "leak", expect=1)["blocks"] == 0


def test_a_repo_that_cannot_be_opened_is_trouble_and_no_difference(sender):
    sender.path.write_text("a file")
    sender.run("diff", "before", "after", expect=2)


@pytest.mark.parametrize("through_owner", [False, True])
def test_a_listing_that_cannot_be_written_is_trouble(sender, versions, through_owner):
    if through_owner:
        sender.serve()
    words = sender.words("diff", "before", "after")
    assert "No space left" in run("sh", "-c", '"$@" >/dev/full', "sh", *words, expect=2).stderr
