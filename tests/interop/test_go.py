"""The program against go-graphsync, in both roles, over TLS and over Noise."""

import hashlib
import time
from pathlib import Path

import pytest

from harness.dags import IDENTITY, MEBIBYTE, Dag, car_cids, write_noise
from harness.programs import WHOLE_DAG, assert_same_tree

# The largest block that dagferry sends.
BLOCK_BYTES_MAX = 4 * MEBIBYTE - 8192


@pytest.fixture(params=["tls", "noise"])
def security(request):
    return ["-security", request.param]


def cids_in(path):
    return car_cids(Path(path).read_bytes(), identity=False)


def at_path(selector, *names):
    for name in reversed(names):
        selector = '{"~":{">":{"f":{"f>":{"' + name + '":' + selector + '}}},"as":"unixfs"}}'
    return selector


@pytest.fixture
def tree(sender):
    """A folder with a sharded one, a file of several chunks and repeats, also as tree.car."""
    write_noise(Path("tree/sub/big"), 5 * MEBIBYTE + 1)
    Path("tree/zeros").write_bytes(bytes(4 * MEBIBYTE))
    Path("tree/many").mkdir()
    for number in range(1500):
        Path(f"tree/many/{number:0200}").write_text(str(number % 1000))
    server = sender.serve("tree")
    sender.run("export", server.root, "--car", "tree.car")
    return server


@pytest.fixture
def both_ways(go, new_repo, security):
    """Go fetches from us and we from Go. Returns both reports, once the blocks agree."""

    def exchange(car, root, path="", flags=(), selector=WHOLE_DAG, expect=0):
        ours = new_repo().serve(car)
        theirs = go.fetch(ours.address, str(root), *security, "-out", "go.car", selector=selector)
        assert theirs["errors"] == []
        server = go.start("serve", *security, car)
        words = ["--car", "our.car", "--force", *flags]
        done = new_repo().get(f"{root}{path}", server.address, *words, expect=expect)
        assert cids_in("our.car") == cids_in("go.car")
        return done, theirs

    return exchange


def test_a_whole_dag_with_repeated_links(both_ways, tree):
    done, theirs = both_ways("tree.car", tree.root)
    assert cids_in("our.car") == cids_in("tree.car")
    assert theirs["wire_blocks"] == done["blocks"] < theirs["blocks"]


def test_files_from_go(go, receiver, security, tree):
    server = go.start("serve", *security, "-default-validator", "tree.car")
    receiver.get(tree.root, server.address, "-o", "out")
    assert_same_tree(Path("tree"), Path("out"))
    assert receiver.disk_bytes() < 4 * MEBIBYTE


def test_a_path_through_a_sharded_folder(both_ways, tree):
    name = f"{77:0200}"
    done, _ = both_ways(
        "tree.car", tree.root, f"/many/{name}", selector=at_path(WHOLE_DAG, "many", name)
    )
    assert 3 <= done["blocks"] <= 5


def test_a_byte_range(both_ways, tree):
    subset = '{"~":{">":{".":{"subset":{"[":2000000,"]":3200001}}},"as":"unixfs"}}'
    flags = ["--bytes", "2000000:3200000"]
    done, _ = both_ways("tree.car", tree.root, "/sub/big", flags, at_path(subset, "sub", "big"))
    assert done["blocks"] == 3 + 3


def test_missing_blocks(both_ways):
    dag = Dag()
    leaves = [dag.add(b"%d" % number) for number in range(6)]
    inner = dag.value(leaves[:2])
    root = dag.value([inner, *leaves[2:]])
    car = dag.car(Path("holed.car"), root, without=[inner, leaves[4]])
    done, theirs = both_ways(car, root, expect=3)
    assert (
        [link["cid"] for link in done["missing"]]
        == theirs["missing"]
        == [str(inner), str(leaves[4])]
    )
    assert done["blocks"] == 4


def test_go_sends_an_empty_block_but_cannot_receive_one_even_from_go(go, sender, receiver):
    dag = Dag()
    empty = dag.add(b"")
    root = str(value := dag.value([empty, dag.add(b"x")]))
    theirs = go.start("serve", dag.car(Path("a.car"), value))
    assert receiver.get(root, theirs.address, "--car", "out.car")["blocks"] == 3
    for address in (theirs.address, sender.serve("a.car").address):
        assert go.fetch(address, root)["missing"] == [str(empty)]


def test_identity_cids(both_ways, go, new_repo, security):
    dag = Dag()
    inlined = [dag.add(b"tiny", hash_code=IDENTITY), dag.add(b"", hash_code=IDENTITY)]
    inlined.append(dag.value([dag.add(b"under"), inlined[0]], IDENTITY))
    inlined.append(dag.value([dag.value([*inlined, dag.add(b"last")])], IDENTITY))
    car = dag.car(Path("inline.car"), inlined[-1], without=inlined)
    assert both_ways(car, inlined[-1])[0]["blocks"] == 3

    plain = go.start("serve", *security, "-no-identity", car)
    new_repo().get(str(inlined[-1]), plain.address, "--car", "plain.car")
    assert cids_in("plain.car") == cids_in("our.car")


def test_large_messages_both_ways_at_once(go, sender, security):
    def large_dag(seed):
        dag = Dag()
        sizes = [2 * MEBIBYTE] * 12 + [BLOCK_BYTES_MAX] * 4
        root = dag.value([dag.add(bytes([seed + at]) * size) for at, size in enumerate(sizes)])
        return str(root), dag.car(Path(f"{seed}.car"), root)

    (our_root, our_car), (their_root, their_car) = large_dag(0), large_dag(100)
    ours = sender.serve(our_car)
    flags = ["-serve", "-have", their_car, "-out", "go.car"]
    theirs = go.start("fetch", *security, *flags, ours.address, our_root, WHOLE_DAG)
    sender.get(their_root, theirs.address, "--car", "our.car")
    assert theirs.expect("done")["errors"] == []
    assert set(cids_in("our.car")) == set(cids_in(their_car))
    assert set(cids_in("go.car")) == set(cids_in(our_car))


def test_a_link_that_is_idle_for_longer_than_gos_read_deadline(go, receiver, security, tree):
    server = go.start("serve", *security, "-pause-at", 20, "tree.car")
    getting = receiver.start("get", tree.root, "--from", server.address, "-o", "out")
    client = go.start(
        "fetch", *security, "-pause-at", 20, "-out", "go.car", tree.address, tree.root, WHOLE_DAG
    )
    server.expect("paused")
    client.expect("paused")
    # The deadline is on Go's own clock.
    time.sleep(11)
    server.tell("resume")
    client.tell("resume")

    assert getting.wait().code == 0
    assert_same_tree(Path("tree"), Path("out"))
    assert client.expect("done")["errors"] == []
    assert cids_in("go.car") == cids_in("tree.car")


def test_a_chain_deeper_than_the_default_validator_allows(go, sender, receiver, security):
    dag = Dag()
    root = str(chain := dag.chain(1000))
    server = go.start("serve", *security, "-default-validator", dag.car(Path("chain.car"), chain))
    done = receiver.get(root, server.address, "--car", "our.car")
    assert done["blocks"] == len(dag.blocks)
    assert done["wire_bytes"] < 2 * Path("chain.car").stat().st_size

    assert (
        go.fetch(sender.serve("chain.car").address, root, *security, "-out", "go.car")["errors"]
        == []
    )
    assert cids_in("our.car") == cids_in("go.car")


def test_folders_deeper_than_the_default_validator_allows(go, sender, receiver):
    folder = Path("deep")
    for level in range(80):
        folder /= "m"
        folder.mkdir(parents=True)
        (folder / "a").write_text(f"before {level}")
        (folder / "z").write_text(f"after {level}")
    root = sender.run("add", "deep").text
    sender.run("export", root, "--car", "deep.car")
    receiver.get(root, go.start("serve", "-default-validator", "deep.car").address, "-o", "out")
    assert_same_tree(Path("deep"), Path("out"))


def test_a_chain_export_that_go_would_walk_for_ever(go, receiver, fixtures):
    car = fixtures / "kubo-t0054/lotus_testnet_export_128.car"
    expected = cids_in(car)
    receiver.get(expected[0], go.start("serve", car).address, "--car", "out.car")
    assert cids_in("out.car") == expected


def test_a_block_that_go_can_hash_and_we_cannot(go, receiver):
    dag = Dag()
    double_sha2 = 0x56
    cid = dag.add(hashlib.sha256(b"data").digest(), hash_code=double_sha2)
    dag.blocks[cid] = b"data"
    server = go.start("serve", dag.car(Path("a.car"), cid))
    error = receiver.get(str(cid), server.address, expect=1)["error"]
    assert (error["code"], "hash function 0x56" in error["message"]) == ("unsupported", True)


@pytest.mark.parametrize("key", ["rsa", "secp256k1", "ecdsa"])
def test_peers_with_other_keys(go, sender, receiver, security, key):
    dag = Dag()
    root = dag.add(b"hello")
    car = dag.car(Path("a.car"), root)
    receiver.get(str(root), go.start("serve", *security, "-key", key, car).address)
    assert go.fetch(sender.serve(car).address, str(root), *security, "-key", key)["wire_bytes"] == 5
