"""Sources with entries that cannot be read, or that change under a transfer."""

import os
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE, write_noise
from harness.programs import LOOPBACK, Background, assert_same_tree, run

# Root reads everything, unless it gives up that right.
PLAIN_USER = (
    ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.getuid() == 0 else []
)
SKIPPED = [{"path": path, "reason": "Permission denied"} for path in ("closed", "open/key")]


@pytest.fixture
def partly_closed(cleanup):
    """`data` has a file and a folder that cannot be read, and `readable` is the rest."""
    for top in ("data", "readable"):
        write_noise(Path(top, "open/note"), 100)
    write_noise(Path("data/open/key"), 10).chmod(0)
    write_noise(Path("data/closed/inner"), 10).parent.chmod(0)
    yield
    Path("data/closed").chmod(0o700)


def test_add_names_what_it_cannot_read_and_adds_the_rest(sender, partly_closed):
    done = run(*PLAIN_USER, *sender.words("add", "data", "--json"), expect=3).done
    assert (done["status"], done["skipped"], done["skipped_count"]) == ("partial", SKIPPED, 2)
    assert done["root"] == sender.run("add", "readable").text
    for path in ("data/closed", "data/open/key"):
        assert "Permission denied" in run(*PLAIN_USER, *sender.words("add", path), expect=1).stderr


def test_push_names_what_it_cannot_read_and_sends_the_rest(sender, receiver, partly_closed):
    server = receiver.serve("--accept-push", "any", "--inbox", "inbox")
    words = sender.words("push", "data", "--to", server.address, "--json")
    done = run(*PLAIN_USER, *words, expect=3).done
    assert (done["status"], done["skipped"]) == ("partial", SKIPPED)
    assert_same_tree(Path("readable"), Path("inbox/data"))


def test_serve_warns_of_what_it_cannot_read_and_goes_on(sender, receiver, partly_closed):
    words = sender.words("serve", "data", "--json", "--listen", LOOPBACK)
    with Background([*PLAIN_USER, *words]) as server:
        server.until_ready().until_logged("left out 'open/key' of 'data': Permission denied")
        receiver.get(server.root, server.address, "-o", "copy")
    assert_same_tree(Path("readable"), Path("copy"))


@pytest.mark.skipif(os.getuid() != 0, reason="the sender must read files of mode 000")
@pytest.mark.parametrize("protocol", ["auto", "data-transfer", "graphsync"])
@pytest.mark.parametrize("size", [100, 2 * MEBIBYTE])
def test_a_repeat_of_a_file_that_cannot_be_read_is_fetched_again(sender, receiver, protocol, size):
    for name in ("data/a", "data/c"):
        write_noise(Path(name), size).chmod(0)
    # The first copy has its final mode before the second comes up.
    write_noise(Path("data/b"), 40 * MEBIBYTE, seed=1)
    server = sender.serve("data")
    words = receiver.words("get", server.root, "--from", server.address, "-o", "copy")
    run(*PLAIN_USER, *words, "--protocol", protocol)
    assert_same_tree(Path("data"), Path("copy"))


@pytest.mark.skipif(os.getuid() != 0, reason="the sender must read folders that shut it out")
def test_a_folder_that_shuts_out_its_owner_is_fetched_and_updated(sender, receiver):
    for version, flags in enumerate(([], ["--update"])):
        write_noise(Path("data/closed/inner/note"), 100, seed=version)
        Path("data/closed").chmod(0)
        server = sender.serve("data")
        words = receiver.words("get", server.root, "--from", server.address, "-o", "copy")
        run(*PLAIN_USER, *words, *flags)
        assert_same_tree(Path("data"), Path("copy"))
        server.stop()


def test_a_file_that_has_grown_is_served_at_the_length_that_it_had(sender, receiver):
    log = write_noise(Path("log"), MEBIBYTE + 100)
    before = log.read_bytes()
    server = sender.serve(log)
    with log.open("a") as file:
        file.write("more")
    receiver.get(server.root, server.address, "-o", "copy")
    assert Path("copy").read_bytes() == before


def assert_record_names(repo, text):
    assert text in repo.until_transfer(lambda one: one["finished"])["error"]["message"]


@pytest.mark.parametrize("source", ["data", "data/notes"])
def test_both_records_of_a_pull_name_the_file_that_changed(sender, receiver, source):
    write_noise(Path("data/notes"), 100)
    server = sender.serve(source)
    Path("data/notes").write_text("edited")
    receiver.get(server.root, server.address, "-o", "copy", expect=3 if source == "data" else 1)
    assert_record_names(sender, "data/notes' was changed")
    assert_record_names(receiver, "'notes' (the source file" if source == "data" else "changed")


def test_both_ends_of_a_push_name_the_file_that_changed(sender, receiver, proxy):
    write_noise(Path("data/large"), 40 * MEBIBYTE)
    write_noise(Path("data/notes"), 100, seed=1)
    server = receiver.serve("--accept-push", "any", "--inbox", "inbox")
    link = proxy(server.address, 100_000, push=True)
    push = sender.start("push", "data", "--to", link.address)
    link.until_holding()
    Path("data/notes").write_text("edited")
    link.release()

    [missing] = push.expect("done")["missing"]
    assert missing["path"] == "notes" and "data/notes' was changed" in missing["reason"]
    assert push.wait().code == 3
    assert_record_names(sender, "data/notes' was changed")
    assert_record_names(receiver, "'notes' (the source file changed")


def test_a_mirror_keeps_what_its_source_can_no_longer_read(sender, receiver):
    for name in ("closed/inner", "dropped", "kept"):
        write_noise(Path("data", name), 10)
    words = sender.words("--json", "serve", "data", "--watch", "--listen", LOOPBACK)
    with Background([*PLAIN_USER, *words]).until_ready() as server:
        flags = ("-o", "mirror", "--update", "--delete", "--follow")
        follower = receiver.start("get", "@data", "--from", server.address, *flags)
        follower.expect("updated")
        Path("data/closed").chmod(0)
        Path("data/dropped").unlink()
        write_noise(Path("data/new"), 10)
        while not Path("mirror/new").exists():
            follower.expect("updated")
        follower.until_logged("so nothing is deleted")
        assert Path("mirror/closed/inner").exists()
        Path("data/closed").chmod(0o755)
        follower.expect("updated", lambda line: line["removed"] == 1)
        assert_same_tree(Path("data"), Path("mirror"))


def test_repair_keeps_the_modes_and_dates_of_a_pack_that_it_cannot_open(sender, receiver):
    write_noise(Path("data/key"), 100).chmod(0o600)
    root = sender.run("add", "data").text
    (pack,) = (sender.path / "packs").iterdir()
    pack.chmod(0)
    refusal = run(*PLAIN_USER, *sender.words("doctor", "--repair"), expect=1).stderr

    pack.chmod(0o600)
    server = sender.serve()
    receiver.get(root, server.address, "-o", "copy")
    assert Path("copy/key").stat().st_mode & 0o777 == 0o600
    assert f"{pack.name}': Permission denied" in refusal
