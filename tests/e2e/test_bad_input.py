"""Each fault gets one clear message and the right exit code."""

import resource
import socket
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE, Dag, varint, write_noise
from harness.programs import DAGFERRY, LOOPBACK, assert_same_tree

CID = "bafkreifzjut3te2nhyekklss27nh3k72ysco7y32koao5eei66wof36n5e"
PEER = "12D3KooWD3eckifWpRn9wQpMG9R9hX3sD158z7EqHWmweQAJU5SA"
ADDRESS = f"/ip4/127.0.0.1/tcp/1/p2p/{PEER}"


def complaint(finished):
    lines = [line for line in finished.stderr.splitlines() if line.startswith("dagferry:")]
    assert len(lines) == 1, finished.stderr
    return lines[0]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["get", CID[:-9], "--from", ADDRESS], "is not a CID"),
        (["get", CID, "--from", "127.0.0.1:4001"], "should look like /ip4/"),
        (["get", CID, "--from", "/ip4/127.0.0.1/tcp/1"], "lacks its peer ID"),
        (
            ["get", CID, "--from", f"/ip4/127.0.0.1/udp/1/quic/p2p/{PEER}"],
            "unsupported transport",
        ),
        (["get", CID, "--from", ADDRESS, "--car", "x", "--selector", "{"], "invalid selector"),
        (["get", CID, "--from", ADDRESS, "--selector", '{".":{}}'], "--car"),
        (["get", CID, "--from", ADDRESS, "--bytes", "5"], "not a range of bytes"),
        (["get", CID, "--from", ADDRESS, "--bytes", "9:5"], "starts after its end"),
        (["get", CID, "--from", ADDRESS, "--scope", "some"], "no scope 'some'"),
        (["get", CID, "--from", ADDRESS, "--idle-timeout", "5"], "with a unit"),
        (["get", CID, "--from", ADDRESS, "-o", "a", "--car", "b"], "excludes"),
        (["get", CID, "--from", ADDRESS, "-o", "-", "--json"], "share standard output"),
        (["get", CID + "/..", "--from", ADDRESS], "cannot name the destination"),
        (["export", CID], "needs a destination"),
        (["add", "x", "--profile", "v2"], "no profile 'v2'"),
        (["serve", "--listen", "/dns/localhost/tcp/0"], "give an IP address"),
        (["fetch"], "not expected"),
        (["get", CID, "--timeout", "2s"], "not expected: --timeout 2s"),
    ],
)
def test_wrong_usage(receiver, words, message):
    finished = receiver.run(*words, expect=2)
    assert message in complaint(finished)
    errors = [line["error"]["code"] for line in finished.lines]
    assert errors == (["invalid_argument"] if "--json" in words else [])
    assert {path.name for path in Path().iterdir()} <= {receiver.path.name}


@pytest.fixture
def server(sender):
    write_noise(Path("source/a"), 3 * MEBIBYTE, seed=1)
    write_noise(Path("source/b"), 30 * MEBIBYTE, seed=2)
    return sender.serve("source")


def test_the_wrong_peer(receiver, server):
    address = server.address.replace(server.ready["peer"], PEER)
    finished = receiver.run("get", server.root, "--from", address, "--json", expect=1)
    assert finished.done["error"]["code"] == "wrong_peer"
    assert f"expected {PEER}, but {server.ready['peer']} answers" in complaint(finished)


@pytest.mark.parametrize(
    ("listens", "message"), [(False, "Connection refused"), (True, "after 8 s")]
)
def test_an_unreachable_peer(receiver, listens, message):
    with socket.socket() as mute:
        mute.bind(("127.0.0.1", 0))
        if listens:
            mute.listen()
        address = f"/ip4/127.0.0.1/tcp/{mute.getsockname()[1]}/p2p/{PEER}"
        finished = receiver.run("get", CID, "--from", address, "--json", expect=1)
    assert finished.done["error"]["code"] == "unreachable"
    assert message in complaint(finished)
    assert not list(Path().glob(CID + "*"))


def test_the_first_source_that_connects_is_used(receiver, server):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        silent = f"/ip4/127.0.0.1/tcp/{mute.getsockname()[1]}/p2p/{PEER}"
        receiver.get(server.root + "/a", silent, "--from", server.address)
    assert_same_tree(Path("source/a"), Path("a"))


def test_a_peer_that_goes_quiet(receiver, server, proxy):
    held = proxy(server.address, MEBIBYTE)
    done = receiver.get(server.root, held.address, "--idle-timeout", "300ms", expect=1)
    assert done["error"] == {"code": "timeout", "message": "the peer sent no block for 300 ms"}


def test_what_is_not_there(receiver, server):
    def message(target, *flags, expect=1):
        return complaint(
            receiver.run("get", target, "--from", server.address, *flags, expect=expect)
        )

    assert "does not have it, or does not share it" in message(CID)
    assert "there is no 'c'" in message(server.root + "/c")
    assert "there is no 'x' under 'a'" in message(server.root + "/a/x")
    assert "outside the file" in message(server.root + "/a", "--bytes", "99999999:*")
    assert "No such file or directory" in message(server.root, "-o", "no/folder")
    assert "leaves out contents" in message(server.root, "--scope", "entity", expect=2)
    assert "leaves out contents" in message(server.root + "/a", "--scope", "block", expect=2)
    assert "No such file or directory" in complaint(receiver.run("add", "nothing", expect=1))
    assert "not in the repo" in complaint(receiver.run("export", CID, "-o", "x", expect=1))


@pytest.mark.parametrize("flag", ["-o", "--car"])
def test_nothing_is_overwritten_without_force(receiver, server, flag):
    Path("out").write_text("mine")
    words = ["get", server.root + "/a", "--from", server.address, flag, "out"]
    assert "--force" in complaint(receiver.run(*words, expect=1))
    assert Path("out").read_text() == "mine"
    receiver.run(*words, "--force")
    receiver.run("export", server.root + "/a", flag, "expected")
    assert_same_tree(Path("expected"), Path("out"))


@pytest.mark.parametrize(
    ("data", "codec", "code", "message"),
    [(b"tree", 0x78, "unsupported", "codec 0x78"), (b"\xff", 0x71, "corrupt", "CBOR")],
)
def test_a_block_that_we_cannot_decode(sender, receiver, data, codec, code, message):
    dag = Dag()
    good, bad = dag.add(b"good"), dag.add(data, codec)
    root = dag.value([good, bad])
    assert message in complaint(sender.run("add", dag.car(Path("odd.car"), root), expect=1))
    error = receiver.get(str(root), sender.serve().address, "--car", "out", expect=1)["error"]
    assert error["code"] == code
    assert str(bad) in error["message"] and message in error["message"]
    assert receiver.run("export", str(good), "-o", "-").stdout == b"good"


def test_a_block_that_we_cannot_hash_matters_only_if_it_is_there(sender):
    dag = Dag()
    blake3 = dag.add(b"data", hash_code=0x1E)
    root = dag.value([blake3])
    assert "hash function 0x1e" in complaint(
        sender.run("add", dag.car(Path("a.car"), root), expect=1)
    )
    sender.run("add", dag.car(Path("b.car"), root, without=[blake3]), expect=3)


def test_a_dag_that_is_not_files(sender, receiver):
    dag = Dag()
    lying = dag.file((dag.add(b"four"), 400))
    server = sender.serve(dag.car(Path("a.car"), dag.value([lying])))
    assert "--car" in receiver.get(server.root, server.address, expect=1)["error"]["message"]
    assert (
        "invalid UnixFS file"
        in receiver.get(str(lying), server.address, expect=1)["error"]["message"]
    )
    assert not Path(str(lying)).exists()


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize("damage", ["truncated", "does not match its hash"])
def test_a_damaged_car_names_the_offset_and_keeps_the_blocks_before(sender, damage, piped):
    dag = Dag()
    first, second = dag.add(b"first"), dag.add(b"second")
    content = dag.car(Path("a.car"), first).read_bytes()
    offset = content.index(second.binary) - len(varint(42))
    content = content[:-1] + (b"" if damage == "truncated" else b"!")
    Path("a.car").write_bytes(content)

    message = complaint(sender.run("add", "-" if piped else "a.car", input=content, expect=1))
    assert f"at offset {offset}:" in message and damage in message
    assert sender.run("export", str(first), "-o", "-").stdout == b"first"


def test_a_source_that_changed_is_named_and_the_rest_arrives(receiver, server):
    with Path("source/a").open("r+b") as file:
        original = file.read(4)
        file.seek(0)
        file.write(b"edit")
    finished = receiver.run("get", server.root, "--from", server.address, "-o", "out", expect=3)
    assert "at a (the source file changed after it was shared)" in finished.stderr
    assert "source/a" not in finished.stderr, "the server's paths are its own"
    assert_same_tree(Path("source/b"), Path("out/b"))

    with Path("source/a").open("r+b") as file:
        file.write(original)
    receiver.get(server.root, server.address, "-o", "out")
    assert_same_tree(Path("source"), Path("out"))
    told = [line for line in server.stop().stderr.splitlines() if "source/a' was changed" in line]
    assert ['message="transfer ' in line for line in told] == [False, True]


@pytest.mark.parametrize("flag", ["-o", "--car"])
def test_a_file_size_limit(receiver, server, flag):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20 * MEBIBYTE + 5,) * 2)

    words = ["get", server.root, "--from", server.address, flag, "out", "--json"]
    first = receiver.run(*words, preexec_fn=limit, expect=1)
    assert "File too large" in complaint(first)
    assert receiver.run(*words).done["wire_bytes"] < 15 * MEBIBYTE


@pytest.mark.parametrize("flag", ["-o", "--car"])
def test_a_full_disk_that_also_holds_the_repo(in_namespace, flag):
    write_noise(Path("source"), 30 * MEBIBYTE)
    finished = in_namespace(f"""
        mkdir small && mount -t tmpfs -o size=20m none small
        exec 3< <({DAGFERRY} serve source --repo sender --listen {LOOPBACK})
        read -r _ _ cid _ address _ < <(grep -m1 'dagferry get' <&3)
        get() {{
            {DAGFERRY} get $cid --from $address {flag} small/out --repo small/repo --json \\
                --min-free 0
        }}
        get | tail -1
        mount -o remount,size=40m small
        get | tail -1
        {DAGFERRY} export $cid {flag} - --repo sender | cmp - small/out
    """)
    first, second = finished.lines
    assert first["error"]["code"] == "disk_full"
    assert second["wire_bytes"] < second["bytes"] - first["bytes"] + MEBIBYTE
    if flag == "--car":
        assert "No space left on device" in first["error"]["message"]
        assert second["bytes"] - first["bytes"] < 14 * MEBIBYTE
    else:
        # A file's size is known from its first block.
        assert "No space left for 30.0 MiB" in first["error"]["message"]
        assert first["bytes"] < MEBIBYTE


def test_a_server_whose_journal_has_no_room_still_serves(in_namespace):
    write_noise(Path("source"), 2 * MEBIBYTE)
    finished = in_namespace(f"""
        mkdir small && mount -t tmpfs -o size=4m none small
        exec 3< <({DAGFERRY} serve source --repo small/repo --listen {LOOPBACK})
        read -r _ _ cid _ address _ < <(grep -m1 'dagferry get' <&3)
        cat /dev/zero > small/filler || true
        get() {{ {DAGFERRY} get $cid --from $address -o out --repo repo --json "$@"; }}
        get --protocol data-transfer | tail -1
        get | tail -1
    """)
    refused, served = finished.lines
    assert "its disk is full" in refused["error"]["message"]
    assert served["status"] == "completed"
