"""What docs/reference/limits.md allows works and the rest is refused, in capped memory and time."""

import json
import resource
from pathlib import Path

import pytest

from harness.dags import DAG_CBOR, MEBIBYTE, Cid, Dag, car_cids, car_of, cbor, field, varint
from harness.gateway import ask
from harness.programs import GATEWAY

DAG_JSON = 0x0129
NOWHERE = Cid(bytes([1, 0x55, 0x12, 32]) + bytes(32))
EVERYTHING_AND_MORE = {"R": {"l": {"depth": 1 << 40}, ":>": {"a": {">": {"@": {}}}}}}


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (1024 * MEBIBYTE,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


def refusal(repo, *words, expect=1):
    return repo.run(*words, preexec_fn=capped, expect=expect).stderr


HEADER = car_of([NOWHERE], [])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + varint(1 << 50) + bytes(100), "a section claims"),
        (HEADER + varint(5 * MEBIBYTE) + bytes(100), "a section claims"),
        (car_of([NOWHERE], [(Cid(b"\1\x55\0" + varint(3000) + bytes(3000)), bytes(3000))]), "CID"),
        (
            car_of([NOWHERE], [(Cid(b"\1\x55\0" + varint(129) + bytes(129)), bytes(129))]),
            "128 bytes",
        ),
    ],
    ids=["a vast section", "a large block", "a long CID", "a long identity"],
)
def test_a_car(sender, content, message):
    Path("in.car").write_bytes(content)
    assert message in refusal(sender, "add", "in.car")


@pytest.mark.parametrize(
    ("data", "codec", "message"),
    [
        (b"\x81" * 3_000_000 + b"\0", DAG_CBOR, "nested more than 1024"),
        (b"[" * 1_000_000 + b"]" * 1_000_000, DAG_JSON, "nested more than 1024"),
        (b"[" + b"0," * 1_000_000 + b"0]", DAG_JSON, "too many items"),
    ],
    ids=["deep CBOR", "deep JSON", "long JSON"],
)
def test_a_block(sender, data, codec, message):
    dag = Dag()
    assert message in refusal(sender, "add", dag.car(Path("in.car"), dag.add(data, codec)))


def union(count, member):
    return {"|": [member] * count}


@pytest.mark.parametrize(
    ("value", "selector", "message"),
    [
        ([0] * 600_000, EVERYTHING_AND_MORE, "too many items"),
        ([0] * 100_000, union(1000, {"a": {">": {".": {}}}}), "steps in one block"),
        ([NOWHERE] * 1000, union(50, {"r": {"^": 0, "$": 1000, ">": {".": {}}}}), "too many links"),
        (
            [[[[[[[0]]]]]]],
            {"R": {"l": {"none": {}}, ":>": union(9, {"a": {">": {"@": {}}}})}},
            "grew past",
        ),
    ],
    ids=["items", "steps", "links", "clauses"],
)
def test_a_selector(sender, value, selector, message):
    dag = Dag()
    root = dag.value(value)
    sender.run("add", dag.car(Path("in.car"), root), expect=None)
    words = ("export", str(root), "--car", "out.car", "--selector", json.dumps(selector))
    assert message in refusal(sender, *words)


def repeated_shards(dag):
    root = None
    for _ in range(8):
        links = [(b"%02X" % slot, root) for slot in range(64 if root else 0)]
        taken = b"\xff" * (len(links) // 8)
        root = dag.node(field(1, 5) + field(2, taken) + field(5, 0x22) + field(6, 256), links)
    return root


def repeated_chunks(dag):
    root, size = dag.add(b"x"), 1
    for _ in range(7):
        root, size = dag.file(*[(root, size)] * 64), size * 64
    return dag.file((root, size), (dag.add(b"end"), 3))


@pytest.mark.parametrize(
    ("build", "words", "query"),
    [
        (repeated_shards, ("--scope", "entity"), "dag-scope=entity"),
        (repeated_chunks, ("--scope", "entity"), "dag-scope=entity"),
        (repeated_chunks, ("--bytes", "1:-2"), "entity-bytes=1:-2"),
    ],
    ids=["shards", "chunks", "a range of chunks"],
)
def test_an_entity_that_repeats_its_parts(sender, receiver, build, words, query):
    dag = Dag()
    server = sender.serve(dag.car(Path("in.car"), build(dag)), *GATEWAY)
    gateway = server.ready["gateway"]
    served = ask(gateway, f"/ipfs/{server.root}?format=car&{query}").body
    assert sorted(car_cids(served)) == sorted(map(str, dag.blocks))
    receiver.get(server.root, server.address, "--car", "out.car", *words, preexec_fn=capped)
    assert car_cids(Path("out.car").read_bytes()) == car_cids(served)


def test_listing_a_remote_folder_that_repeats_its_shards(sender, receiver):
    dag = Dag()
    server = sender.serve(dag.car(Path("in.car"), repeated_shards(dag)))
    assert "repeats its shards" in refusal(receiver, "ls", server.root, "--from", server.address)


def test_a_long_path(sender):
    assert "200" in refusal(sender, "export", f"{NOWHERE}{'/a' * 201}", "--car", "out", expect=2)


def test_a_dag_that_is_too_deep_and_wide(sender):
    dag = Dag()
    root, filler = dag.value(0), cbor(Cid(b"\1\x55\0\0")) * 400_000
    for _ in range(12):
        root = dag.add(b"\x9a" + (400_001).to_bytes(4) + cbor(root) + filler, DAG_CBOR)
    assert "too deep and wide" in refusal(sender, "add", dag.car(Path("in.car"), root))


def test_many_links_under_long_keys(sender):
    dag = Dag()
    keys = b"".join(b"\xa1" + cbor("k" * size) for size in (511, 512))
    links = b"\x9a" + (520_000).to_bytes(4) + cbor(Cid(b"\1\x55\0\0")) * 520_000
    root = dag.add(keys + links, DAG_CBOR)
    assert "too many links" in refusal(sender, "add", dag.car(Path("in.car"), root))


def test_a_chain_a_million_deep(sender, receiver):
    dag = Dag()
    root = dag.value(0)
    for _ in range(999_999):
        root = dag.add(b"\x81\xd8\x2a\x58\x25\0" + root.binary, DAG_CBOR)
    server = sender.serve(dag.car(Path("in.car"), root), preexec_fn=capped)
    done = receiver.get(server.root, server.address, "--car", "out.car", preexec_fn=capped)
    assert done["blocks"] == 1_000_000
    assert Path("out.car").stat().st_size == Path("in.car").stat().st_size
