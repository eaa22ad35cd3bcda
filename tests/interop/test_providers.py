"""A fetch from the providers that a router lists, of every kind and of no use."""

import json
import re
import socket
import threading
from pathlib import Path

from harness.dags import Dag, car_cids
from harness.gateway import RAW_TYPE, Reply
from harness.programs import GATEWAY, PATIENCE_SECONDS, assert_same_tree


def peer_record(address, protocol=None):
    place, peer = address.split("/p2p/")
    return {"Schema": "peer", "ID": peer, "Addrs": [place]} | (
        {"Protocols": [f"transport-{protocol}"]} if protocol else {}
    )


def gateway_record(url, peer):
    port = url.rpartition(":")[2]
    return peer_record(f"/ip4/127.0.0.1/tcp/{port}/http/p2p/{peer}", "ipfs-gateway-http")


def router_for(mock_gateway, records):
    body = json.dumps({"Providers": records}).encode()
    return mock_gateway(lambda _: Reply(200, body, {"content-type": "application/json"})).url


def test_a_dag_arrives_from_three_kinds_of_provider_among_twenty_useless_ones(
    go, kubo, new_repo, receiver, mock_gateway, proxy, cleanup
):
    dag = Dag()
    files = [dag.add(b"%03d" % number * 3000) for number in range(90)]
    folders = [
        dag.folder(*((b"%02d" % at, file) for at, file in enumerate(files[first : first + 10])))
        for first in range(0, 90, 10)
    ]
    root = dag.folder(*((b"%d" % at, folder) for at, folder in enumerate(folders)))
    cids = list(dag.blocks)
    cars = [
        dag.car(Path(f"{third}.car"), root, without=set(cids) - {root, *cids[third::3]})
        for third in range(3)
    ]

    kubo.run("dag", "import", "--pin-roots=false", cars[0])
    gateway = new_repo().serve(cars[1], *GATEWAY)
    filecoin = go.start("channel", "-boost", cars[2])
    useful = [
        peer_record(kubo.start(cleanup), "bitswap"),
        gateway_record(gateway.ready["gateway"], gateway.ready["peer"]),
        peer_record(filecoin.address, "graphsync-filecoinv1"),
    ]

    # A message with one raw block that is not what anyone wants.
    Path("lie").write_bytes(b"\x0d\x1a\x0b\x0a\x04\x01\x55\x12\x20\x12\x03lie")
    liar = mock_gateway(lambda _: Reply(200, b"lie", {"content-type": RAW_TYPE}))
    silent = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    whole = dag.car(Path("whole.car"), root)
    useless = []
    for _ in range(4):
        ids = [new_repo().run("id").text for _ in range(3)]
        lying = go.start("mock", "-protocol", "/ipfs/bitswap/1.2.0", "-once", "lie")
        frozen = proxy(new_repo().serve(whole).address, 1500)
        useless += [
            peer_record(f"/ip4/127.0.0.1/tcp/1/p2p/{ids[0]}"),
            peer_record(f"/ip4/127.0.0.1/tcp/{silent.getsockname()[1]}/p2p/{ids[1]}", "bitswap"),
            peer_record(frozen.address),
            peer_record(lying.address, "bitswap"),
            gateway_record(liar.url, ids[2]),
        ]

    Path("token").write_text("0123456789abcdef")
    words = ("--router", router_for(mock_gateway, useless + useful), "--token-file", "token")
    got = receiver.run("get", root, *words, "--car", "out.car", "--json")
    assert sorted(car_cids(Path("out.car").read_bytes())) == sorted(map(str, cids))
    assert "searching" in [line.get("phase") for line in got.lines]
    gave = {one["source"]: one["blocks"] for one in got.done["sources"]}
    assert gave.keys() == {useful[0]["ID"], gateway.ready["gateway"], useful[2]["ID"]}
    assert min(gave.values()) >= 32
    assert liar.authorizations == {None}


def test_a_sole_filecoin_provider_is_asked_for_few_deals(go, sender, receiver, mock_gateway):
    for number in range(200):
        Path(f"data/{number % 5}").mkdir(parents=True, exist_ok=True)
        Path(f"data/{number % 5}/{number}").write_text(str(number))
    root = sender.run("add", "data").text
    sender.run("export", root, "--car", "data.car")
    provider = go.start("channel", "-boost", "data.car")
    router = router_for(mock_gateway, [peer_record(provider.address, "graphsync-filecoinv1")])
    done = receiver.run("get", root, "--router", router, "-o", "out", "--json").done
    assert_same_tree(Path("data"), Path("out"))
    assert done["wire_bytes"] < 2 * Path("data.car").stat().st_size + 10_000


def test_get_and_ls_find_a_dagferry_peer_and_say_when_nobody_has_it(sender, receiver, mock_gateway):
    Path("data").mkdir()
    Path("data/file").write_text("text")
    server = sender.serve("data")
    router = ("--router", router_for(mock_gateway, [peer_record(server.address)]))
    assert receiver.run("ls", server.root, *router).text == sender.run("ls", server.root).text
    receiver.run("get", server.root, *router, "-o", "out")
    assert_same_tree(Path("data"), Path("out"))

    assert (
        "get from providers"
        in receiver.run("transfers", "show", receiver.transfers()[-1]["id"]).text
    )

    absent = Dag().add(b"absent")
    error = receiver.run("get", absent, *router, expect=1).stderr
    assert re.search(rf"1 provider was found, and none gave it.*{router[1]}", error)
    assert "there is nobody to ask" in receiver.run("get", absent, expect=1).stderr
    assert "there is nobody to ask" in receiver.run("ls", absent, expect=1).stderr
    server.stop()
    receiver.run("get", server.root, "-o", "again")
    assert_same_tree(Path("data"), Path("again"))


def test_a_search_is_interrupted_and_goes_on_in_a_later_daemon(sender, receiver, mock_gateway):
    Path("data").write_text("text")
    server = sender.serve("data")
    body = json.dumps({"Providers": [peer_record(server.address)]}).encode()
    answers = threading.Event()

    def answer(_):
        answers.wait(PATIENCE_SECONDS)
        return Reply(200, body, {"content-type": "application/json"})

    words = ("get", server.root, "--router", mock_gateway(answer).url, "-o", "out")
    get = receiver.start(*words)
    get.expect("progress", lambda line: line["phase"] == "searching")
    assert "interrupted" in get.stop().stderr + get.expect("done")["status"]

    daemon = receiver.serve()
    receiver.run(*words, "--detach")
    receiver.until_transfer(lambda one: one["waiting_on"] == "search")
    assert daemon.stop().code == 0
    answers.set()
    receiver.serve()
    receiver.until_transfer(lambda one: one["status"] == "Completed")
    assert (len(receiver.transfers()), Path("out").read_text()) == (1, "text")


def test_ls_refuses_to_list_a_remote_block_in_part(sender, receiver):
    dag = Dag()
    root = dag.value({"top": dag.add(b"a"), "nested": {"link": dag.add(b"b")}})
    server = sender.serve(dag.car(Path("dag.car"), root))
    refused = receiver.run("ls", root, "--from", server.address, expect=1)
    assert (refused.text, "not a file or a folder" in refused.stderr) == ("", True)
    receiver.get(str(root), server.address, "--car", "copy.car")
    assert len(receiver.run("ls", root, "--json").lines) == 2
