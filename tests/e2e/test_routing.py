"""Who is contacted, and names, against mock routers and DNS."""

import json
import os
import signal
import socket
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE, write_noise
from harness.gateway import Reply
from harness.isolation import NameServer, isolated, packet_count
from harness.programs import GATEWAY, assert_same_tree

CID = "bafkreifzjut3te2nhyekklss27nh3k72ysco7y32koao5eei66wof36n5e"
KEY = "k51qzi5uqu5dhdmyb9bd18pypu2wp5lpv2xnskfmrqa4lb5knqryrotb05e7or"
PEER = "12D3KooWD3eckifWpRn9wQpMG9R9hX3sD158z7EqHWmweQAJU5SA"


@isolated
def test_with_no_network_and_nothing_named_no_packet_is_sent(sender, receiver):
    Path("file").write_text("data")
    for target in (CID, f"ipns://{KEY}"):
        assert receiver.run("get", target, expect=None).code != 0
        assert receiver.run("ls", target, expect=None).code != 0
    assert "give a bootstrap peer" in sender.run("serve", "--announce", "file", expect=2).stderr
    # The daemon's own bootstrap peer is for neither a plain serve nor another command's fetch.
    server = sender.serve("file", "--bootstrap", f"/ip4/11.0.0.1/tcp/1/p2p/{PEER}")
    assert sender.run("get", f"ipns://{KEY}", expect=None).code != 0
    server.stop()
    assert packet_count() == 0

    failed = receiver.run("get", f"ipns://{KEY}", "--router", "http://11.0.0.1:1", expect=1)
    assert "the router http://11.0.0.1:1: cannot connect" in failed.stderr
    assert packet_count() > 0


@isolated
def test_a_continued_fetch_keeps_the_root_of_its_name(sender, receiver, proxy):
    write_noise(Path("old/in/data"), 24 * MEBIBYTE)
    write_noise(Path("new/in/data"), 1000, seed=1)
    server = sender.serve("old", "new")
    old, new = (root["cid"] for root in server.ready["roots"])
    dns = NameServer({"_dnslink.a.example": "dnslink=/ipns/b.example/in"})
    missing = receiver.run("get", "ipns://a.example", "--from", server.address, expect=1)
    assert "_dnslink.b.example: it has no TXT record" in missing.stderr

    dns.records["_dnslink.b.example"] = f"dnslink=/ipfs/{old}"
    held = proxy(server.address, 12 * MEBIBYTE)
    running = receiver.start("get", "ipns://a.example", "--from", held.address)
    held.until_holding()
    running.stop(signal.SIGKILL)
    dns.records["_dnslink.b.example"] = f"dnslink=/ipfs/{new}"
    assert receiver.get("ipns://a.example", server.address)["root"] == old
    assert_same_tree(Path("old/in"), Path("a.example"))

    assert receiver.get("/ipns/a.example", server.address, "--update")["root"] == new
    assert_same_tree(Path("new/in"), Path("a.example"))
    listed = receiver.run("ls", "ipns://a.example", "--from", server.address, "--json").lines
    assert [(entry["name"], entry["size"]) for entry in listed] == [("data", 1000)]


@isolated
def test_a_continued_fetch_that_is_shared_keeps_its_root_too(sender, receiver, proxy):
    write_noise(Path("old/data"), 24 * MEBIBYTE)
    write_noise(Path("new/data"), 1000, seed=1)
    server = sender.serve("old", "new")
    old, new = (root["cid"] for root in server.ready["roots"])
    dns = NameServer({"_dnslink.a.example": f"dnslink=/ipfs/{old}"})
    held = proxy(server.address, 12 * MEBIBYTE)
    running = receiver.start("get", "ipns://a.example", "--from", held.address, "--share")
    held.until_holding()
    running.stop(signal.SIGKILL)
    dns.records["_dnslink.a.example"] = f"dnslink=/ipfs/{new}"
    assert receiver.get("ipns://a.example", server.address, "--share")["root"] == old


def gateway_record(address):
    protocols = ["transport-ipfs-gateway-http"]
    return {"Schema": "peer", "ID": PEER, "Addrs": [address], "Protocols": protocols}


@isolated
def test_nothing_public_leads_to_a_private_address(sender, receiver, mock_gateway):
    NameServer({"rebound.example": "127.0.0.1"})
    private = socket.create_server(("127.0.0.1", 81))
    private.setblocking(False)
    redirect = mock_gateway(
        lambda _: Reply(302, headers={"location": "http://rebound.example:81/"}), host="11.0.0.1"
    )
    refusal = "it leads to 127.0.0.1, which is not a public address"
    assert refusal in receiver.run("get", CID, "--from", redirect.url, expect=1).stderr
    assert (
        refusal in receiver.run("get", f"ipns://{KEY}", "--router", redirect.url, expect=1).stderr
    )

    records = [
        gateway_record("/ip4/127.0.0.1/tcp/81/http"),
        gateway_record("/dns/rebound.example/tcp/81/http"),
        gateway_record(f"/ip4/11.0.0.1/tcp/{redirect.url.rsplit(':', 1)[1]}/http"),
        {"Schema": "peer", "ID": sender.run("id").text, "Addrs": ["/dns/rebound.example/tcp/81"]},
    ]
    answer = json.dumps({"Providers": records}).encode()
    router = mock_gateway(
        lambda _: Reply(200, answer, {"content-type": "application/json"}), host="11.0.0.2"
    )
    failed = receiver.run("get", CID, "--router", router.url, expect=1)
    assert f"the router {router.url} named 2 providers" in failed.stderr
    with pytest.raises(BlockingIOError):
        private.accept()


def test_routers_that_flood_or_stall_do_not_hold_up_a_fetch(sender, receiver, mock_gateway):
    server = sender.serve(write_noise(Path("source"), MEBIBYTE), *GATEWAY)
    address = f"/ip4/127.0.0.1/tcp/{server.ready['gateway'].rsplit(':', 1)[1]}/http"
    ndjson = {"content-type": "application/x-ndjson"}
    good = mock_gateway(lambda _: Reply(200, json.dumps(gateway_record(address)).encode(), ndjson))
    flood = mock_gateway(lambda _: Reply(200, b'{"a":[' * (8 * MEBIBYTE), ndjson))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        urls = [flood.url, f"http://127.0.0.1:{silent.getsockname()[1]}", good.url]
        routers = [word for url in urls for word in ("--router", url)]
        receiver.run("get", server.root, "-o", "out", *routers, seconds=25)
    assert_same_tree(Path("source"), Path("out"))


def test_a_daemon_uses_the_router_of_each_command(sender, receiver, mock_gateway):
    server = sender.serve(write_noise(Path("source"), MEBIBYTE))
    address, peer = server.address.split("/p2p/")
    answer = json.dumps({"Providers": [{"Schema": "peer", "ID": peer, "Addrs": [address]}]})
    router = mock_gateway(
        lambda _: Reply(200, answer.encode(), {"content-type": "application/json"})
    )
    unused = mock_gateway(lambda _: Reply(404))
    receiver.serve("--router", unused.url)
    receiver.run("get", server.root, "-o", "out", "--router", router.url, "--detach")
    receiver.until_transfer(lambda transfer: transfer["status"] == "Completed")
    assert_same_tree(Path("source"), Path("out"))
    assert unused.paths == []


def test_the_settings_come_from_the_configuration_too(receiver, mock_gateway):
    router = mock_gateway(lambda _: Reply(404))
    Path("c.toml").write_text(f'router = ["{router.url}/routing/v1/"]\nannounce = false\n')
    failed = receiver.run("--config", "c.toml", "get", f"ipns://{KEY}", expect=1)
    assert f"the router {router.url} knows none" in failed.stderr
    assert router.paths == [f"/routing/v1/ipns/{KEY}"]
    assert "choose public or none" in receiver.run("get", CID, "--network", "x", expect=2).stderr
    assert "not a name" in receiver.run("export", "ipns://a.example", "-o", "x", expect=2).stderr


@isolated
def test_a_private_proxy_is_used_but_not_for_private_addresses(receiver, mock_gateway):
    hops = {"a.example": "b.example", "b.example": "10.0.0.1"}
    proxy = mock_gateway(
        lambda url: Reply(302, headers={"location": f"http://{hops[url.split('/')[2]]}/"})
    )
    environment = os.environ | {"http_proxy": proxy.url}
    failed = receiver.run("get", CID, "--from", "http://a.example", env=environment, expect=1)
    assert "it leads to http://10.0.0.1, which is not a public address" in failed.stderr
    assert {url.split("/")[2] for url in proxy.paths} == set(hops)


@isolated
def test_a_direct_connection_to_the_port_of_a_proxy_is_not_taken_for_it(receiver, mock_gateway):
    NameServer({"in.b.example": "127.0.0.1"})
    proxy = mock_gateway(lambda _: Reply(302, headers={"location": inside}))
    inside = proxy.url.replace("127.0.0.1", "in.b.example")
    environment = os.environ | {"http_proxy": proxy.url, "no_proxy": "c.example, .B.example"}
    failed = receiver.run("get", CID, "--from", "http://a.example", env=environment, expect=1)
    assert "it leads to 127.0.0.1, which is not a public address" in failed.stderr
    assert all(url.startswith("http://a.example/") for url in proxy.paths)
