"""Signals, exits, kills and forks."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

import dagferry
from harness.dags import MEBIBYTE
from harness.programs import LOOPBACK, Background, Repo, assert_same_tree, run
from harness.python import run_script, script

WAITS = {
    "get": "dagferry.get(root, 'copy', sources=source)",
    "asyncio": "asyncio.run(dagferry.get_async(root, 'copy', sources=source))",
    "wait": "dagferry.start_get(root, 'copy', sources=source).wait()",
    "read": "fsspec.filesystem('dagferry', sources=source).cat(root + '/2026/large')",
}


def leftovers():
    return os.listdir("temporary")


@pytest.mark.parametrize("wait", WAITS)
def test_ctrl_c_ends_a_wait(server, proxy, cleanup, wait):
    link = proxy(server.address, 3 * MEBIBYTE)
    source = f"import asyncio, fsspec\nroot, source = sys.argv[1:]\n{WAITS[wait]}"
    words = script(source, server.root, link.address)
    python = cleanup.enter_context(Background(words))
    link.until_holding()
    finished = python.stop()
    assert finished.code == -signal.SIGINT and finished.stderr.endswith("KeyboardInterrupt\n")
    assert leftovers() == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_another_process_resumes_a_single_file_and_clears_up(server, cleanup, data, number):
    large = f"{server.root}/2026/large"
    source = """
        import time
        dagferry.add("data/note.txt")
        transfer = dagferry.start_get(sys.argv[1], sources=sys.argv[2], rate_limit=2_000_000)
        while transfer.progress.bytes < 2 << 20:
            time.sleep(0.01)
        # It returns once all is saved.
        transfer.pause()
        print('{"event": "ready"}')
        transfer.wait()
    """
    python = cleanup.enter_context(Background(script(source, large, server.address)))
    python.until_ready().stop(number)
    assert not Path("large").exists()
    assert len(leftovers()) == (number == signal.SIGKILL)

    resume = "print(dagferry.get(*sys.argv[1:3], sources=sys.argv[3]).wire_bytes)"
    assert int(run_script(resume, large, "large", server.address).text) < 11 * MEBIBYTE
    assert_same_tree(data / "2026/large", Path("large"))
    assert leftovers() == [] and [one.name for one in Path().glob("*large*")] == ["large"]

    Path("large").unlink()
    run_script(resume, f"{server.root}/note.txt", "note", server.address)
    (kept,) = Path("state/dagferry/destinations").iterdir()
    assert (kept / "destination").readlink() == Path("note").absolute()


@pytest.mark.parametrize("end", ["pass", "sys.exit(3)"])
def test_an_exit_with_live_transfers_is_clean(server, proxy, cleanup, end):
    links = [proxy(server.address, 2 * MEBIBYTE) for _ in range(4)]
    source = f"""
        import asyncio, fsspec, threading
        root, direct, *held = sys.argv[1:]

        def read(source, **options):
            files = fsspec.filesystem("dagferry", sources=source, **options)
            while True:
                files.cat(root + "/2026/large")

        node = dagferry.Node("own")
        serving = node.serve("data", listen="{LOOPBACK}")
        transfer = dagferry.start_get(root, "one", sources=held[0])
        for work in (
            lambda: dagferry.get(root, "two", sources=held[1]),
            lambda: asyncio.run(dagferry.get_async(root, "three", sources=held[2])),
            lambda: read(held[3]),
            lambda: read(direct, node=dagferry.Node()),
            lambda: list(node.events()),
            serving.wait,
        ):
            threading.Thread(target=work, daemon=True).start()
        input()
        {end}
    """
    words = script(source, server.root, server.address, *(one.address for one in links))
    python = cleanup.enter_context(Background(words))
    for link in links:
        link.until_holding()
    python.tell("")
    finished = python.wait()
    assert (finished.code, finished.stderr) == (0 if end == "pass" else 3, "")
    assert leftovers() == []


def test_forked_workers_read_and_fetch_beside_a_serve_on_the_default_repo(cleanup, data):
    home = Path("home").absolute()
    server = Repo(home / ".local/share/dagferry", cleanup).serve(data)
    source = """
        import fsspec, multiprocessing, threading
        root, source = sys.argv[1:]
        content = open("data/2026/large", "rb").read()
        files = fsspec.filesystem("dagferry", sources=source)
        inherited = files.open(root + "/2026/large")
        assert inherited.read(10) == content[:10]

        def keep_busy():
            while True:
                with dagferry.Node() as node:
                    node.ls(root, sources=source)

        def work(number):
            inherited.seek(number << 20)
            assert inherited.read(200_000) == content[number << 20 :][:200_000]
            dagferry.get(root + "/note.txt", f"note{number}", sources=source)
            return dagferry._node.peer_id()

        threading.Thread(target=keep_busy, daemon=True).start()
        with multiprocessing.get_context("fork").Pool(4, maxtasksperchild=1) as pool:
            print(len({dagferry._node.peer_id(), *pool.map(work, range(8), 1)}))
        inherited.seek(0)
        assert inherited.read() == content
    """
    variables = os.environ | {"HOME": str(home), "XDG_STATE_HOME": ""}
    finished = run_script(source, server.root, server.address, env=variables)
    assert (finished.text, finished.stderr) == ("9", "")
    assert {one.read_text() for one in Path().glob("note?")} == {"one\ntwo\n"}
    assert leftovers() == []


def test_a_child_neither_uses_nor_keeps_its_parents_repo_and_port(data):
    source = f"""
        import os
        node = dagferry.Node("own")
        address = node.serve("data", listen="{LOOPBACK}").addresses[0].split("/p2p")[0]
        wait, _ = os.pipe()
        if os.fork() == 0:
            os.close(_)
            os.read(wait, 1)
            for attempt in (node, dagferry.Node("own")):
                try:
                    attempt.peer_id()
                except dagferry.Error as error:
                    print(error.code, "forked" in str(error))
            sys.exit()
        node.close()
        with dagferry.Node("own") as again:
            again.serve("data", listen=address)
        os.close(_)
        assert os.wait()[1] == 0
    """
    assert run_script(source).text.split() == ["invalid_argument", "True", "repo_in_use", "True"]


def test_the_wheel_has_the_command():
    said = run(Path(sys.executable).with_name("dagferry"), "--version").text
    assert said == f"dagferry {dagferry.__version__}"


def test_missing_system_packages_are_named_with_their_command():
    """In a copy of the package, whose files ask for versions that no system has."""
    package = Path(shutil.copytree(Path(dagferry.__file__).parent, "dagferry"))
    for binary in (package / "bin/dagferry", *package.glob("_native*.so")):
        content = binary.read_bytes().replace(b"libsodium.so.23\0", b"libsodium.so.99\0")
        binary.write_bytes(content.replace(b"libngtcp2.so.9\0", b"libngtcp2.so.0\0"))
    said = run_script("", expect=1).stderr
    assert said.endswith("sudo apt-get install libngtcp2-0 libsodium99\n")
