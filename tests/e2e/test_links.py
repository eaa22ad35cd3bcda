"""A gateway's link as what to get, and an HTTP multiaddr as where from."""

import os
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from harness.dags import write_noise
from harness.gateway import ask
from harness.programs import GATEWAY, assert_same_tree

PEER = "12D3KooWD3eckifWpRn9wQpMG9R9hX3sD158z7EqHWmweQAJU5SA"
FILE = "source/two words/café 100%.txt"


@pytest.fixture
def server(sender):
    write_noise(Path(FILE), 3000, seed=1)
    write_noise(Path("source/other"), 3000, seed=2)
    return sender.serve("source", *GATEWAY)


@pytest.fixture
def gateway(server, mock_gateway):
    return mock_gateway(lambda path: ask(server.ready["gateway"], path))


def port_of(gateway):
    return urlsplit(gateway.url).port


@pytest.mark.parametrize(
    "start", ["http://127.0.0.1:{port}/ipfs/{root}", "http://{root}.ipfs.localhost:{port}"]
)
def test_a_link_is_all_that_get_needs(server, gateway, receiver, start):
    start = start.format(root=server.root, port=port_of(gateway))
    receiver.run("get", f"{start}/two%20words/caf%C3%A9%20100%25.txt?filename=a.txt#top")
    assert Path("café 100%.txt").read_bytes() == Path(FILE).read_bytes()
    receiver.run("get", f"{start}/?format=car")
    assert_same_tree(Path("source"), Path(server.root))


def test_a_link_joins_the_other_sources(server, gateway, receiver):
    done = receiver.get(f"{gateway.url}/ipfs/{server.root}", server.address, "-o", "out")
    assert {one["source"] for one in done["sources"]} == {gateway.url, server.ready["peer"]}
    assert_same_tree(Path("source"), Path("out"))


def test_an_export_does_not_follow_a_link(server, gateway, receiver):
    link = f"{gateway.url}/ipfs/{server.root}"
    assert "not found" in receiver.run("export", link, "-o", "out", expect=1).stderr
    assert gateway.paths == []


@pytest.mark.parametrize(
    "source", ["/ip4/127.0.0.1/tcp/{port}/http", f"/dns/localhost/tcp/{{port}}/http/p2p/{PEER}"]
)
def test_an_http_multiaddr_is_a_gateway(server, gateway, receiver, source):
    receiver.get(server.root, source.format(port=port_of(gateway)), "-o", "out")
    assert_same_tree(Path("source"), Path("out"))


def test_only_a_token_that_was_given_for_it_reaches_a_gateway(server, gateway, new_repo):
    multiaddr = f"/ip4/127.0.0.1/tcp/{port_of(gateway)}/http"
    link = f"{gateway.url}/ipfs/{server.root}"
    environment = os.environ | {"DAGFERRY_TOKEN": "for-peers"}
    new_repo().get(server.root, multiaddr, "-o", "a", env=environment)
    new_repo().run("get", link, "-o", "b", env=environment)
    assert gateway.authorizations == {None}

    gateway.authorizations.clear()
    Path("tokens").write_text(f"{multiaddr} for-this-one\n")
    new_repo().run("get", link, "-o", "c", "--token-file", "tokens")
    assert gateway.authorizations == {"Bearer for-this-one"}


def test_an_http_multiaddr_without_tcp_is_refused(server, receiver):
    finished = receiver.run("get", server.root, "--from", "/ip4/127.0.0.1/udp/1/http", expect=2)
    assert "/dns/HOST/tcp/PORT/https" in finished.stderr
