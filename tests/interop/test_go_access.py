"""The access rules and the rate limits, against the Go stack."""

import hmac
import json
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE, write_noise
from harness.programs import run
from harness.secrets import files_that_hold


@pytest.fixture
def data(cleanup):
    return write_noise(Path("data"), 2 * MEBIBYTE + 1)


def open_channel(go, server, direction, voucher, *cars):
    go_peer = go.start("channel", *cars)
    order = {"Do": direction, "Address": server.address, "Root": server.root, "Voucher": voucher}
    go_peer.tell(json.dumps(order))
    status = go_peer.expect("CleanupComplete")["status"]
    go_peer.tell(json.dumps({"Do": "count", "Voucher": {}}))
    return status, go_peer.expect("count")["blocks"]


def test_a_go_peer_without_leave_gets_no_block_by_any_route(go, lassie, sender, data):
    Path("tokens").write_text("secret")
    server = sender.serve(data, "--token-file", "tokens")
    plain = go.fetch(server.address, server.root)
    assert (plain["blocks"], bool(plain["errors"])) == (0, True)
    # The extension alone must not pass for a channel.
    for value in ("null", '{"IsRq":false}'):
        flags = ["-extension", "fil/data-transfer/1.1", "-value", value]
        assert go.fetch(server.address, server.root, *flags)["blocks"] == 0
    assert run(lassie, server.address, server.root).done["blocks"] == 0
    for voucher in ({}, {"token": "wrong"}, {"token": ""}, {"token": 1}):
        assert open_channel(go, server, "pull", voucher) == ("Failed", 0)
    assert sender.transfers() == []

    assert open_channel(go, server, "pull", {"token": "secret"}) == ("Completed", 4)


def test_a_proof_holds_only_between_its_two_peers(go, sender, receiver, data):
    Path("tokens").write_text("s3cret-t0ken")
    server = sender.serve(data, "--token-file", "tokens")
    go_peer = go.start("channel")
    ours, theirs = server.ready["peer"], go_peer.address.rsplit("/", 1)[1]
    other = receiver.run("id").text

    def pull(**voucher):
        order = {"Do": "pull", "Address": server.address, "Root": server.root, "Voucher": voucher}
        go_peer.tell(json.dumps(order))
        return go_peer.expect("CleanupComplete")["status"]

    def proof(*peers):
        statement = " ".join(["dagferry/proof/1", *peers])
        return hmac.digest(b"s3cret-t0ken", statement.encode(), "sha256").hex()

    for wrong in (proof(other, ours), proof(theirs, other), proof(ours, theirs), "s3cret-t0ken", 1):
        assert pull(proof=wrong) == "Failed"
    assert pull(proof=proof(theirs, ours)) == "Completed"
    assert pull(token="s3cret-t0ken") == "Completed"
    assert files_that_hold(sender.path, "s3cret-t0ken") == []


def test_go_pulls_and_pushes_under_our_rate_limit(go, sender, receiver, data):
    server = sender.serve(data, "--limit-rate", "1MiB")
    assert open_channel(go, server, "pull", {}) == ("Completed", 4)

    sender.run("export", server.root, "--car", "data.car")
    taker = receiver.serve("--accept-push", "any", "--limit-rate", "1MiB")
    taker.ready["roots"] = server.ready["roots"]
    assert open_channel(go, taker, "push", {}, "data.car")[0] == "Completed"
    assert [one["restarts"] for repo in (sender, receiver) for one in repo.transfers()] == [0, 0]


def test_go_fetches_a_named_version_by_its_cid_and_has_no_names(go, sender, receiver, data):
    server = sender.serve(data, "--name", "set")
    assert go.fetch(server.address, server.root)["blocks"] > 10
    sender.run("export", "@set", "--car", "set.car")
    source = go.start("serve", "-default-validator", "set.car")
    assert "has no names" in receiver.get("@set", source.address, expect=1)["error"]["message"]
