"""The access rules and the rate limits, against the Go stack."""

import json
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE, write_noise
from harness.programs import run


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


def test_go_pulls_and_pushes_under_our_rate_limit(go, sender, receiver, data):
    server = sender.serve(data, "--limit-rate", "1MiB")
    assert open_channel(go, server, "pull", {}) == ("Completed", 4)

    sender.run("export", server.root, "--car", "data.car")
    taker = receiver.serve("--accept-push", "any", "--limit-rate", "1MiB")
    taker.ready["roots"] = server.ready["roots"]
    assert open_channel(go, taker, "push", {}, "data.car")[0] == "Completed"
    assert [one["restarts"] for repo in (sender, receiver) for one in repo.transfers()] == [0, 0]
