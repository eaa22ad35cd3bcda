"""`push`, and what `serve` does with it."""

import os
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE, Dag, car_cids, write_noise
from harness.programs import assert_same_tree


@pytest.fixture
def photos(cleanup):
    write_noise(Path("photos/2026/large.raw"), 3 * MEBIBYTE)
    Path("photos/empty").write_bytes(b"")
    Path("photos/link").symlink_to("2026")
    return Path("photos")


def test_a_folder_arrives_in_the_inbox_and_is_counted_as_a_fetch_is(
    sender, receiver, new_repo, photos
):
    server = receiver.serve("--accept-push", sender.run("id").text, "--inbox", "inbox")
    done = sender.push(photos, server.address)
    assert_same_tree(photos, Path("inbox/photos"))
    assert done["status"] == "completed"
    assert done["root"] == new_repo().run("add", photos).text
    assert receiver.run("ls", "--json").done["origin"] == "pushed"

    receiver.run("add", "inbox/photos")
    fetched = new_repo().get(done["root"], server.address, "-o", "copy")
    assert_same_tree(photos, Path("copy"))
    assert done["bytes"] == done["total_bytes"] == fetched["bytes"]
    assert done["blocks"] == fetched["blocks"]


def test_a_second_push_moves_nothing_and_ends_well(sender, receiver, photos):
    server = receiver.serve("--accept-push", "any")
    root = sender.push(photos, server.address)["root"]
    again = sender.push(root, server.address)
    assert (again["status"], again["wire_bytes"] < 4096) == ("completed", True)
    for repo in (sender, receiver):
        assert [one["status"] for one in repo.transfers()] == ["Completed"] * 2
    receiver.run("export", root, "-o", "copy")
    assert_same_tree(photos, Path("copy"))


def test_a_push_is_refused_unless_its_peer_is_named(sender, new_repo, photos):
    for flags in ([], ["--accept-push", new_repo().run("id").text]):
        receiver = new_repo()
        server = receiver.serve(*flags)
        error = sender.push(photos, server.address, expect=1)["error"]
        assert error["code"] == "rejected"
        assert f"--accept-push {sender.run('id').text}" in error["message"]
        assert (receiver.transfers(), receiver.run("ls").text) == ([], "")
        assert "refused a push" in server.stop().stderr


def test_what_is_pushed_is_not_shared_by_its_sender(sender, receiver, new_repo, photos):
    own = sender.serve()
    root = sender.push(photos, receiver.serve("--accept-push", "any").address)["root"]
    assert new_repo().get(root, own.address, expect=1)["error"]["code"] == "not_found"


def test_a_push_cannot_make_us_serve_what_we_only_fetched(sender, receiver, new_repo):
    dag = Dag()
    secret = dag.add(b"only fetched")
    owner = new_repo().serve(dag.car(Path("secret.car"), secret))
    receiver.get(str(secret), owner.address, "-o", "secret")

    bait = dag.car(Path("bait.car"), dag.folder((b"x", secret)), without=[secret])
    server = receiver.serve("--accept-push", "any")
    done = sender.push(bait, server.address, expect=3)
    assert (done["status"], done["missing"][0]["cid"]) == ("partial", str(secret))
    assert receiver.transfers()[-1]["status"] == "Failed"
    assert sender.get(str(secret), server.address, expect=1)["error"]["code"] == "not_found"


def test_the_inbox_keeps_what_it_has_and_takes_no_hidden_name(sender, receiver):
    server = receiver.serve("--accept-push", "any", "--inbox", "inbox")
    Path("inbox/notes.txt").write_text("mine")
    Path("notes.txt").write_text("theirs")
    Path(".profile").write_text("hidden")
    for _ in range(2):
        sender.push("notes.txt", server.address)
    hidden = sender.push(".profile", server.address)["root"]
    piped = sender.push("-", server.address, input=b"piped")["root"]

    contents = {path.read_text(): path.name for path in Path("inbox").iterdir()}
    assert len(os.listdir("inbox")) == 4
    assert (contents["mine"], contents["hidden"], contents["piped"]) == ("notes.txt", hidden, piped)
    assert Path(contents["theirs"]).match("notes-*.txt")


def test_several_peers_may_push_the_same_at_once(receiver, new_repo, proxy, photos):
    server = receiver.serve("--accept-push", "any", "--inbox", "inbox")
    links = [proxy(server.address, MEBIBYTE // 2, push=True) for _ in range(4)]
    pushes = []
    for link in links:
        pushes.append(new_repo().start("push", photos, "--to", link.address))
        link.until_holding()
    for link, push in zip(links, pushes, strict=True):
        link.release()
        assert push.expect("done")["status"] == "completed"
    assert len(os.listdir("inbox")) == 4
    for copy in Path("inbox").iterdir():
        assert_same_tree(photos, copy)


def test_a_push_waits_for_the_same_push_of_its_own_peer(sender, receiver, photos):
    server = receiver.serve("--accept-push", "any", "--inbox", "inbox")
    sender.serve()
    words = ["push", photos, "--to", server.address, "--restart-backoff", "50ms"]
    first = sender.start(*words, "--limit-rate", "4KiB")
    receiver.until_transfer(lambda _: os.listdir("inbox"))
    second = sender.start(*words)
    second.until_logged("the same push has not ended yet")
    sender.run("transfers", "cancel", sender.transfers()[0]["id"])
    assert first.expect("done")["status"] == "cancelled"
    assert second.expect("done")["status"] == "completed"
    assert os.listdir("inbox") == ["photos"]
    assert_same_tree(photos, Path("inbox/photos"))


def test_a_push_continues_one_whose_cancel_the_receiver_has_missed(sender, receiver, photos):
    server = receiver.serve("--accept-push", "any", "--inbox", "inbox")
    first = sender.start("push", photos, "--to", server.address, "--limit-rate", "256KiB")
    receiver.until_transfer(lambda _: os.listdir("inbox"))
    assert first.stop().code == 130
    receiver.until_transfer(lambda one: one["initiator_paused"])
    sender.run("transfers", "cancel", sender.transfers()[0]["id"])

    done = sender.push(photos, server.address, "--restart-backoff", "50ms", "--max-restarts", "8")
    assert done["status"] == "completed"
    assert os.listdir("inbox") == ["photos"]
    assert_same_tree(photos, Path("inbox/photos"))


def test_a_dag_that_is_not_files_lands_as_a_car(sender, receiver):
    dag = Dag()
    car = dag.car(Path("chain.car"), dag.chain(3000))
    server = receiver.serve("--accept-push", "any", "--inbox", "inbox")
    assert sender.push(car, server.address)["blocks"] == len(car_cids(car.read_bytes()))
    assert set(car_cids(Path("inbox/chain.car").read_bytes())) == set(car_cids(car.read_bytes()))


def test_a_failure_at_the_receiver_reaches_the_sender_without_its_paths(sender, receiver):
    dag = Dag()
    car = dag.car(Path("bad.car"), dag.folder((b"..", dag.add(b"x"))))
    server = receiver.serve("--accept-push", "any", "--inbox", "inbox")
    error = sender.push(car, server.address, expect=1)["error"]
    assert error["code"] == "peer_failed"
    assert "'..'" in error["message"]
    assert str(Path.cwd()) not in error["message"]


def test_mistakes_are_named(sender, receiver, photos):
    server = receiver.serve("--accept-push", "any")
    absent = str(Dag().add(b"absent"))
    own = server.address.rsplit("/", 1)[0] + "/" + sender.run("id").text
    for words, code, message in [
        (["push", "nowhere", "--to", server.address], 2, "neither a path that exists nor a CID"),
        (["push", absent, "--to", server.address], 1, "it is not in the repo"),
        (["push", photos, "--to", own], 2, "another repo"),
        (["push", photos, "--to", server.address, "--detach"], 1, "needs a running"),
        (["push", photos, "--to", server.address, "--stall-checks", "0"], 2, "from 1 to 1000"),
        (["push", photos, "--to", server.address, "--max-restarts", "-1"], 2, "--max-restarts"),
        (["push", photos, "--to", server.address, "--stall-min-bytes", "1XB"], 2, "not a size"),
        (["serve", "--accept-push", "all"], 2, "'all' is not a peer ID"),
        (["serve", "--inbox", "inbox"], 2, "--accept-push"),
    ]:
        assert message in sender.run(*words, expect=code).stderr
    assert "other settings" in receiver.run("serve", "--idle-timeout", "1m", expect=2).stderr
