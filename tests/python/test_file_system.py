"""dagferry://, from real peers and from sources that lie."""

import errno
import io
import pickle
import random
from pathlib import Path

import fsspec
import pytest

import dagferry
from harness.dags import MEBIBYTE, Dag
from harness.gateway import ask
from harness.programs import GATEWAY, LOOPBACK, assert_same_tree
from harness.python import raised


@pytest.fixture
def mount(node):
    return lambda *sources, **options: fsspec.filesystem(
        "dagferry", sources=sources, node=node, **options
    )


def check_ranges(files, path, content):
    noise = random.Random(1)
    with files.open(path) as file:
        for _ in range(12):
            start, size = noise.randrange(len(content)), noise.choice((1, 5000, 2 * MEBIBYTE))
            file.seek(start)
            assert file.read(size) == content[start : start + size]
    assert files.cat_file(path) == content


def test_it_lists_reads_and_copies(mount, server, data):
    files, root = mount(server.address), server.root
    check_ranges(files, f"{root}/2026/large", (data / "2026/large").read_bytes())
    assert files.find(f"dagferry://{root}/") == [f"{root}/2026/large", f"{root}/note.txt"]
    assert files.glob(f"{root}/*.txt") == files.ls(f"{root}/note.txt", detail=False)
    assert files.size(f"{root}/note.txt") == 8 and files.isdir(f"{root}/2026")
    assert files.cat_file(f"ipfs/{root}/note.txt", -4) == b"two\n"
    with fsspec.open(f"dagferry://{root}/note.txt", "rt", sources=server.address) as file:
        assert list(file) == ["one\n", "two\n"]
    with files.open(f"{root}/note.txt") as file:
        assert file.readline() == b"one\n"
        assert pickle.loads(pickle.dumps(file)).read() == b"two\n"
    files.get(root, "copy", recursive=True)
    assert_same_tree(data, Path("copy"))


def test_it_raises_what_a_read_only_disk_would(mount, server):
    files, root = mount(server.address), server.root
    assert not files.exists(f"{root}/absent") and not files.exists(f"{root}/note.txt/under")
    raised(FileNotFoundError, files.open, f"{root}/absent")
    raised(IsADirectoryError, files.open, f"{root}/2026")
    for write in (files.touch, files.mkdir, files.rm):
        assert raised(OSError, write, f"{root}/new").errno == errno.EROFS


def test_a_name_stands_for_one_version_in_each_instance(mount, sender, data):
    sender.run("add", data, "--name", "set", "--versions", 2)
    server = sender.serve()
    files = mount(server.address)
    check_ranges(files, "@set/2026/large", (data / "2026/large").read_bytes())
    (data / "note.txt").write_text("newer")
    sender.run("add", data, "--name", "set")
    assert files.cat("@set/note.txt") == b"one\ntwo\n"
    assert mount(server.address).cat("@set/note.txt") == b"newer"


def test_a_ticket_needs_no_sources_and_is_not_repeated(mount, sender, data):
    ticket = sender.start("send", data, "--listen", LOOPBACK).until_ready().ready["ticket"]
    check_ranges(mount(), f"dagferry://{ticket}/2026/large", (data / "2026/large").read_bytes())
    assert ticket not in str(raised(FileNotFoundError, mount().cat, f"{ticket}/no"))


def test_it_reads_from_a_gateway(mount, sender, data):
    server = sender.serve(data, *GATEWAY)
    path = f"{server.root}/2026/large"
    check_ranges(mount(server.ready["gateway"]), path, (data / "2026/large").read_bytes())


def test_it_reads_from_go(mount, go, sender, data):
    root = sender.run("add", data).text
    sender.run("export", root, "--car", "data.car")
    files = mount(go.start("serve", "-listen", LOOPBACK, "data.car").address)
    check_ranges(files, f"{root}/2026/large", (data / "2026/large").read_bytes())


def test_it_reads_from_kubo(mount, kubo, cleanup, data):
    root = kubo.run("add", "-rQ", data)
    files = mount(kubo.start(cleanup))
    check_ranges(files, f"{root}/2026/large", (data / "2026/large").read_bytes())


def test_a_corrupt_source_raises_and_gives_no_wrong_byte(mount, sender, mock_gateway, data):
    server = sender.serve(data, *GATEWAY)
    content = (data / "2026/large").read_bytes()
    good = content[5 * MEBIBYTE + 99 :][:32]

    def tamper(path):
        reply = ask(server.ready["gateway"], path)
        reply.body = reply.body.replace(good, bytes(32))
        return reply

    path, read = f"{server.root}/2026/large", io.BytesIO()
    with (
        mount(mock_gateway(tamper).url).open(path) as file,
        pytest.raises(dagferry.Error) as caught,
    ):
        while piece := file.read(100_000):
            read.write(piece)
    assert caught.value.code == "corrupt"
    assert 0 < read.tell() <= 5 * MEBIBYTE and content.startswith(read.getvalue())
    assert mount(server.address).cat(path) == content


def test_a_block_that_the_source_lacks_is_never_an_absent_file(mount, sender):
    dag = Dag()
    lost = dag.add(b"lost")
    root = dag.folder((b"lost", lost))
    files = mount(sender.serve(dag.car(Path("dag.car"), root, without=[lost])).address)
    for look in (files.exists, files.isfile, files.cat, files.get_mapper(str(root)).get):
        path = "lost" if look.__name__ == "get" else f"{root}/lost"
        assert raised(dagferry.Error, look, path).code == "not_found"


def test_malformed_dags_are_refused(mount, sender):
    dag = Dag()
    inner = dag.file((dag.add(b"abc"), 3))
    escaping = dag.folder((b"../escaped", inner))
    root = dag.folder((b"escaping", escaping), (b"lying", dag.file((inner, 5), (inner, 3))))
    files = mount(sender.serve(dag.car(Path("dag.car"), root)).address)
    assert raised(dagferry.Error, files.cat, f"{root}/lying").code == "corrupt"
    assert raised(dagferry.Error, files.ls, f"{root}/escaping").code == "unsafe_name"
