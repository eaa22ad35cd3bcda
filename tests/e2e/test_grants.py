"""Private roots, and the grants under which they are served."""

import os
import shutil
import sqlite3
from contextlib import closing
from http.client import IncompleteRead
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

from harness.admin import Admin
from harness.dags import MEBIBYTE, Dag, write_noise
from harness.gateway import ask
from harness.programs import ADMIN, GATEWAY, assert_same_tree
from harness.secrets import files_that_hold

PROTOCOLS = ["data-transfer", "filecoin", "graphsync", "bitswap"]


def grant(repo, root, label, *words):
    return repo.run("access", "grant", root, "--label", label, "--json", *words).done


def with_token(token):
    return {"env": {**os.environ, "DAGFERRY_TOKEN": token}} if token else {}


def raw_block(server, cid, token=None):
    headers = {"authorization": f"Bearer {token}"} if token else {}
    return ask(server.ready["gateway"], f"/ipfs/{cid}?format=raw", **headers)


def assert_gets_nothing(repo, server, cid, token=None):
    for protocol in PROTOCOLS:
        words = ["--protocol", protocol, "--car", "stolen.car"]
        done = repo.get(str(cid), server.address, *words, expect=1, **with_token(token))
        assert done["blocks"] == 0, protocol
    assert raw_block(server, cid, token).status in (401, 404)


def private_folder(repo, name):
    """Its root, and the CID of the one file in it."""
    Path(name).mkdir()
    Path(name, "file").write_text(f"only for {name}")
    return repo.run("add", "--private", name).text, Dag().add(f"only for {name}".encode())


def test_neither_of_two_partners_gets_a_block_of_the_other(sender, new_repo):
    ada, bob = new_repo(), new_repo()
    (ada_root, ada_leaf), (bob_root, bob_leaf) = (private_folder(sender, n) for n in ("ada", "bob"))
    server = sender.serve(*GATEWAY, "--accept-push", "any", "--log-level", "debug")
    by_ticket = grant(sender, ada_root, "ada")
    by_peer = grant(sender, bob_root, "bob", "--peer", bob.run("id").text)
    token = by_ticket["token"]
    assert (by_peer["token"], by_peer["served"]) == (None, True)

    for cid in (bob_root, bob_leaf):
        assert_gets_nothing(ada, server, cid, token)
    for cid in (ada_root, ada_leaf):
        assert_gets_nothing(bob, server, cid)
    assert ada.run("get", by_peer["ticket"], "-o", "stolen", "--json", expect=1).done["blocks"] == 0

    # A push that only links to the other's block must not bring that block into the open.
    for repo, leaf, secret in ((ada, bob_leaf, token), (bob, ada_leaf, None)):
        dag = Dag()
        bait = dag.folder((b"bait", leaf))
        repo.push(dag.car(Path("bait.car"), bait), server.address, expect=3, **with_token(secret))
        repo.get(str(bait), server.address, "--car", f"{leaf}.car", expect=3, **with_token(secret))
        assert b"only for" not in Path(f"{leaf}.car").read_bytes()
        assert raw_block(server, leaf, secret).status == 404

    ada.run("get", by_ticket["ticket"], "-o", "copy")
    assert_same_tree(Path("ada"), Path("copy"))
    reply = raw_block(server, ada_leaf, token)
    assert reply.body == b"only for ada"
    assert "public" not in reply.headers["cache-control"]
    for protocol in PROTOCOLS:
        fresh = new_repo()
        grant(sender, bob_root, protocol, "--peer", fresh.run("id").text)
        fresh.get(bob_root, server.address, "--protocol", protocol, "-o", protocol)
        assert_same_tree(Path("bob"), Path(protocol))

    shown = [sender.run("access", "list", *form).text for form in ([], ["--json"])]
    assert all(ada_root in text for text in shown)
    assert token not in "".join([*shown, server.stop().stderr])
    assert files_that_hold(ada.path, token) == []
    assert {path.name for path in files_that_hold(sender.path, token)} <= {"repo.db", "repo.db-wal"}


def test_a_grant_on_a_car_covers_only_what_lies_under_its_root(sender, receiver):
    dag = Dag()
    mine, other, loose = dag.value([dag.add(b"mine")]), dag.value("other"), dag.add(b"loose")
    sender.run("add", dag.car(Path("both.car"), mine, other))
    server = sender.serve(*GATEWAY)
    granted = grant(sender, str(mine), "mine")
    for cid in (other, loose):
        assert raw_block(server, cid, granted["token"]).status == 404
    assert raw_block(server, mine).status == 404
    assert [one["private"] for one in sender.run("ls", "--json").lines] == [True, True]
    Path("here").mkdir()
    receiver.run("get", granted["ticket"], cwd="here")
    assert b"mine" in Path("here/both.car").read_bytes()


@pytest.mark.parametrize("protocol", ["data-transfer", "graphsync"])
def test_revoking_ends_only_the_transfer_that_needed_the_grant(sender, receiver, protocol):
    roots = [
        sender.run("add", "--private", write_noise(Path(name), 16 * MEBIBYTE, seed)).text
        for seed, name in enumerate(("kept", "ended"))
    ]
    for root in roots:
        grant(sender, root, root[-8:], "--peer", receiver.run("id").text)
    server = sender.serve("--limit-rate", "512KiB")
    receiver.serve()
    kept, ended = (
        receiver.start("get", root, "--from", server.address, "--protocol", protocol)
        for root in roots
    )
    admin = Admin(sender.path)
    peer = f"peers/{receiver.run('id').text}"
    admin.until(peer, lambda one: len(one["incoming"]) == 2)
    sender.run("access", "revoke", roots[1][-8:])
    admin.until(peer, lambda one: [request["root"] for request in one["incoming"]] == roots[:1])
    assert "access denied" in ended.expect("done")["error"]["message"]
    assert kept.process.poll() is None


def test_revoking_ends_a_fetch_over_bitswap(sender, receiver):
    root = sender.run("add", "--private", write_noise(Path("data"), 16 * MEBIBYTE)).text
    grant(sender, root, "peer", "--peer", receiver.run("id").text)
    server = sender.serve("--limit-rate", "2MiB")
    words = ["--protocol", "bitswap", "--stall-interval", "1s", "--restart-backoff", "100ms"]
    command = receiver.start("get", root, "--from", server.address, *words)
    command.expect("progress", lambda line: line["bytes"] > MEBIBYTE)
    sender.run("access", "revoke", "peer")
    done = command.expect("done")
    assert (done["status"], done["bytes"] < 12 * MEBIBYTE) == ("partial", True)


def test_expiry_ends_live_transfers(sender, receiver):
    root = sender.run("add", "--private", write_noise(Path("data"), 6 * MEBIBYTE)).text
    server = sender.serve(*GATEWAY, "--limit-rate", "1MiB")
    receiver.run("id")
    granted = grant(sender, root, "brief", "--expires", "3s")
    command = receiver.start("get", granted["ticket"], "-o", "copy")
    url = f"{server.ready['gateway']}/ipfs/{root}?format=car"
    request = Request(url, headers={"Authorization": f"Bearer {granted['token']}"})
    with urlopen(request) as reply, pytest.raises(IncompleteRead):
        reply.read()
    assert "the ticket has expired" in command.expect("done")["error"]["message"]
    assert sender.run("access", "--json").done["expired"]


def test_a_grant_that_had_expired_before_a_push_does_not_end_it(sender, receiver):
    root, _ = private_folder(receiver, "data")
    grant(receiver, root, "old", "--peer", sender.run("id").text, "--expires", "1ms")
    server = receiver.serve("--accept-push", "any")
    data = write_noise(Path("pushed"), 4 * MEBIBYTE)
    words = ["--to", server.address, "--limit-rate", "1MiB", "--restart-backoff", "100ms"]
    command = sender.start("push", data, *words)
    command.expect("progress", lambda line: line["bytes"] > 0)
    server.stop()
    receiver.serve("--accept-push", "any", listen=server.address.partition("/p2p/")[0])
    assert command.expect("done")["status"] == "completed"
    assert [one["error"] for one in receiver.transfers("--status", "Failed")] == []


def test_revoking_cuts_a_gateway_response_on_an_open_node(sender):
    root = sender.run("add", "--private", write_noise(Path("data"), 16 * MEBIBYTE)).text
    server = sender.serve(*GATEWAY, "--limit-rate", "1MiB")
    token = grant(sender, root, "web")["token"]
    url = f"{server.ready['gateway']}/ipfs/{root}?format=car"
    with urlopen(Request(url, headers={"Authorization": f"Bearer {token}"})) as reply:
        sender.run("access", "revoke", "web")
        with pytest.raises(IncompleteRead):
            reply.read()


@pytest.mark.parametrize("lost", ["index.db", "repo.db", "private", "its root"])
def test_a_root_stays_private_whatever_is_lost(sender, lost):
    root, leaf = private_folder(sender, "data")
    grant(sender, root, "gone")
    sender.run("access", "revoke", "gone")
    if lost == "private":
        shutil.rmtree(sender.path / lost)
    elif lost == "its root":
        sender.run("rm", root)
    else:
        (sender.path / lost).write_bytes(b"")
    sender.run("doctor", "--repair")
    assert "is private" in sender.run("add", "data").stderr
    for paths in ([], ["data"]):
        server = sender.serve(*paths, *GATEWAY)
        assert [raw_block(server, cid).status for cid in (root, leaf)] == [404, 404]
        server.stop()
    token = grant(sender, root, "new")["token"]
    assert raw_block(sender.serve(*GATEWAY), leaf, token).status == 200


def test_a_rebuilt_index_gives_an_open_car_no_private_block(sender):
    Path("file").write_text("at first open")
    root = sender.run("add", "file").text
    dag = Dag()
    leaf = dag.add(b"at first open")
    car = dag.car(Path("links.car"), dag.value([leaf]), without=[leaf])
    sender.run("add", "-", input=car.read_bytes())
    grant(sender, root, "now")
    (sender.path / "index.db").unlink()
    assert raw_block(sender.serve(*GATEWAY), leaf).status == 404


def test_a_program_that_knows_no_private_roots_refuses_the_repo(sender):
    private_folder(sender, "data")
    with closing(sqlite3.connect(sender.path / "repo.db")) as database:
        assert database.execute("PRAGMA user_version").fetchone()[0] > 2


def test_a_grant_opens_neither_the_other_roots_nor_pushing(sender, receiver):
    root, _ = private_folder(sender, "data")
    Path("tokens").write_text("for-the-open-roots")
    other = sender.run("add", "tokens").text
    server = sender.serve("--token-file", "tokens", "--accept-push", "any", *GATEWAY)
    token = grant(sender, root, "one")["token"]
    assert [raw_block(server, cid, token).status for cid in (root, other)] == [200, 404]
    assert raw_block(server, root, "for-the-open-roots").status == 404
    refused = receiver.push("tokens", server.address, expect=1, **with_token(token))
    assert refused["error"]["code"] == "rejected"


def test_mistakes_are_named(sender):
    root, leaf = private_folder(sender, "data")
    assert not grant(sender, root, "taken")["served"]
    for words, code, said in (
        (["grant", root, "--label", "taken"], 1, "already"),
        (["grant", leaf, "--label", "inner"], 1, "is not a root"),
        (["grant", root, "--label", "a b"], 2, "a label has"),
        (["grant", root, "--label", "x", "--peer", ""], 2, "peer ID"),
        (["grant", root], 2, "--label"),
        (["revoke"], 2, "revoke LABEL"),
        (["revoke", "absent"], 1, "there is no grant"),
    ):
        assert said in sender.run("access", *words, expect=code).stderr
    Path("outer").mkdir()
    shutil.copytree("data", "outer/data")
    sender.run("add", "outer")
    assert "lies under a root that is not private" in sender.run("add", "--private", "data").stderr

    admin = Admin(sender.serve(*ADMIN))
    for body in ([], {"root": root}, {"root": root, "label": "x", "peer": ""}, {"lable": "x"}):
        admin.post("grants", body, 400)
    admin.post("grants", {"root": root, "label": "taken"}, 409)
    admin.post("grants/absent/revoke", expect=404)
