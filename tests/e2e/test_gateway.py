"""`serve --gateway`, as any HTTP client sees it."""

import signal
import time
from http.client import IncompleteRead
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

from harness.admin import Admin
from harness.dags import MEBIBYTE, Dag, car_cids, write_noise
from harness.gateway import CAR_TYPE, RAW_TYPE, ask
from harness.programs import ADMIN, GATEWAY, assert_same_tree


@pytest.fixture
def dag():
    dag = Dag()
    dag.leaf = dag.add(b"twice")
    dag.root = dag.folder((b"a b", dag.leaf), (b"c", dag.leaf))
    return dag


@pytest.fixture
def gateway(sender, dag):
    return sender.serve(dag.car(Path("dag.car"), dag.root), *GATEWAY).ready["gateway"]


def test_a_raw_block_and_its_headers(gateway, dag):
    path = f"/ipfs/{dag.leaf}"
    reply = ask(gateway, f"{path}?format=raw")
    assert (reply.status, reply.body) == (200, b"twice")
    assert (
        reply.headers.items()
        >= {
            "content-type": RAW_TYPE,
            "content-length": "5",
            "content-disposition": f'attachment; filename="{dag.leaf}.bin"',
            "etag": f'"{dag.leaf}.raw"',
            "cache-control": "public, max-age=29030400, immutable",
            "x-content-type-options": "nosniff",
        }.items()
    )
    head = ask(gateway, path, "HEAD", accept=RAW_TYPE)
    assert (head.status, head.body, head.headers["content-length"]) == (200, b"", "5")
    assert head.headers["content-location"] == f"{path}?format=raw"
    cached = ask(gateway, f"{path}?format=raw", if_none_match=f'"x", W/{reply.headers["etag"]}')
    assert (cached.status, cached.body) == (304, b"")
    assert ask(gateway, f"/ipfs/{dag.root}/a%20b?format=raw").body == b"twice"


def test_each_variant_of_a_car_has_its_blocks_and_its_own_etag(gateway, dag):
    root, leaf = str(dag.root), str(dag.leaf)
    etags = set()
    for rest, accept, expected, dups in [
        ("?format=car", "*/*", [root, leaf], "n"),
        ("", f"{CAR_TYPE}; dups=y; order=unk", [root, leaf, leaf], "y"),
        ("?format=car&dag-scope=block", "*/*", [root], "n"),
        ("/c?format=car&car-dups=n", f"{CAR_TYPE}; dups=y", [root, leaf], "n"),
        ("?dag-scope=entity", f"{CAR_TYPE};version=2, {CAR_TYPE};q=0.5", [root], "n"),
    ]:
        reply = ask(gateway, f"/ipfs/{root}{rest}", accept=accept)
        assert car_cids(reply.body) == expected
        assert reply.headers["content-type"] == f"{CAR_TYPE}; version=1; order=dfs; dups={dups}"
        etags.add(reply.headers["etag"])
    assert len(etags) == 5


def test_the_probe_of_the_specification_is_answered(gateway):
    assert ask(gateway, "/ipfs/bafkqaaa?format=raw").status == 200
    assert car_cids(ask(gateway, "/ipfs/bafkqaaa?format=car").body) == []


def test_mistakes_get_their_status(gateway, dag):
    at, absent = f"/ipfs/{dag.root}", f"/ipfs/{Dag().add(b'absent')}?format=raw"
    for path, headers, status, message in [
        (at, {"accept": "text/html"}, 400, "format=car"),
        (f"{at}?format=tar", {}, 400, "'tar'"),
        ("/ipfs/nonsense?format=car", {}, 400, "not a CID"),
        (f"{at}?format=car&dag-scope=some", {}, 400, "'some'"),
        (f"{at}?format=car&entity-bytes=5", {}, 400, "FROM:TO"),
        (f"{at}?format=car&entity-bytes=5:2", {}, 400, "after its end"),
        (at, {"accept": f"{CAR_TYPE}; version=2"}, 406, "version"),
        (f"{at}/nowhere?format=car", {}, 404, "'nowhere'"),
        (absent, {}, 404, "not here"),
        (absent, {"cache_control": "only-if-cached"}, 412, "not here"),
        (f"{at}/100%?format=car", {}, 400, "not a valid path"),
        (f"{at}/a+[b]?format=car", {}, 404, "'a+[b]'"),
        ("/ipns/name?format=car", {}, 501, "IPNS"),
    ]:
        reply = ask(gateway, path, **headers)
        assert (reply.status, reply.headers["cache-control"]) == (status, "no-store"), path
        assert message in reply.body.decode()
        assert reply.headers["access-control-allow-origin"] == "*"
    assert ask(gateway, f"{at}?format=car", "DELETE").status == 405


def test_a_filename_that_no_header_can_hold_is_refused(gateway, dag):
    reply = ask(gateway, f"/ipfs/{dag.leaf}?format=raw&filename={'!' * 12_000}")
    assert (reply.status, reply.body) == (413, b"the URL is too long for Content-Disposition\n")


def test_a_page_of_another_site_may_send_a_token_and_read_a_refusal(sender):
    Path("token").write_text("0123456789abcdef0123\n")
    gateway = sender.serve("--token-file", "token", *GATEWAY).ready["gateway"]
    path, site = "/ipfs/bafkqaaa?format=raw", "https://example.org"
    preflight = ask(gateway, path, "OPTIONS", origin=site, access_control_request_method="GET")
    assert (preflight.status, preflight.body) == (204, b"")
    assert "GET" in preflight.headers["access-control-allow-methods"]
    assert "Authorization" in preflight.headers["access-control-allow-headers"]
    refused = ask(gateway, path, origin=site)
    served = ask(gateway, path, origin=site, authorization="Bearer 0123456789abcdef0123")
    assert (refused.status, served.status) == (401, 200)
    for reply in (preflight, refused, served):
        assert reply.headers["access-control-allow-origin"] == "*"


@pytest.mark.parametrize("limit", ["--limit-send-rate", "--limit-peer-send-rate"])
def test_its_traffic_counts_and_obeys_the_send_limits(sender, limit):
    server = sender.serve(write_noise(Path("data"), MEBIBYTE), *GATEWAY, *ADMIN, limit, "512KiB")
    started = time.monotonic()
    size = len(ask(server.ready["gateway"], f"/ipfs/{server.root}?format=car").body)
    # A busy machine can only make it slower.
    assert time.monotonic() - started > 1
    admin = Admin(server)
    admin.until("node", lambda node: node["stats"]["sent_bytes"] == size)
    assert f"dagferry_sent_bytes_total {size}\n" in admin.call("GET", "/metrics").text


def test_a_token_that_is_withdrawn_ends_its_response(sender):
    Path("token").write_text("0123456789abcdef0123\n")
    words = ("--token-file", "token", "--limit-send-rate", "1KiB", *GATEWAY)
    server = sender.serve(write_noise(Path("data"), MEBIBYTE), *words)
    url = f"{server.ready['gateway']}/ipfs/{server.root}?format=car"
    with urlopen(Request(url, headers={"Authorization": "Bearer 0123456789abcdef0123"})) as body:
        Path("token").write_text("fedcba9876543210fedc\n")
        server.process.send_signal(signal.SIGHUP)
        with pytest.raises(IncompleteRead):
            body.read()


def test_a_missing_block_breaks_the_stream_off_for_http_and_for_a_car_reader(sender, new_repo):
    dag = Dag()
    first, lost = dag.add(b"first"), dag.add(b"lost")
    root = dag.value([first, lost])
    server = sender.serve(dag.car(Path("holed.car"), root, without=[lost]), *GATEWAY)
    with pytest.raises(IncompleteRead) as broken:
        ask(server.ready["gateway"], f"/ipfs/{root}?format=car")
    assert car_cids(broken.value.partial[:-1]) == [str(root), str(first)]
    assert "truncated" in new_repo().run("add", "-", input=broken.value.partial, expect=1).stderr


def test_what_was_only_fetched_is_not_served(gateway, dag, receiver):
    receiver.get(str(dag.root), gateway, "-o", "copy")
    own = receiver.serve(*GATEWAY).ready["gateway"]
    for cid in (dag.root, dag.leaf):
        for form in ("raw", "car"):
            assert ask(own, f"/ipfs/{cid}?format={form}").status == 404


def test_a_token_is_asked_for_and_keeps_caches_private(sender, receiver):
    Path("token").write_text("0123456789abcdef0123\n")
    data = write_noise(Path("data"), 3 * MEBIBYTE)
    server = sender.serve(data, "--token-file", "token", *GATEWAY)
    gateway, path = server.ready["gateway"], f"/ipfs/{server.root}?format=car"
    for headers in ({}, {"authorization": "Bearer wrong"}):
        reply = ask(gateway, path, **headers)
        assert (reply.status, reply.headers["www-authenticate"][:6]) == (401, "Bearer")
    reply = ask(gateway, path, authorization="Bearer 0123456789abcdef0123")
    assert reply.headers["cache-control"].startswith("private")
    assert receiver.get(server.root, gateway, expect=1)["error"]["code"] == "rejected"
    receiver.get(server.root, gateway, "-o", "copy", "--token-file", "token")
    assert_same_tree(data, Path("copy"))
    assert "0123456789abcdef" not in server.stop().stderr


def test_an_allow_list_without_a_token_does_not_start(sender, receiver):
    words = ("serve", "--listen", "/ip4/127.0.0.1/tcp/0", "--allow", receiver.run("id").text)
    assert "--token-file" in sender.run(*words, *GATEWAY, expect=2).stderr


def test_it_stops_promptly_under_a_client_that_does_not_read(sender, receiver, proxy):
    server = sender.serve(write_noise(Path("data"), 64 * MEBIBYTE), *GATEWAY)
    link = proxy(server.ready["gateway"], MEBIBYTE)
    receiver.start("get", server.root, "--from", link.address, "-o", "copy")
    link.until_holding()
    assert server.stop().code == 0
