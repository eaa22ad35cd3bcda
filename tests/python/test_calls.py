"""The package's calls, with the program as their peer."""

import asyncio
import functools
import os
import pickle
import re
import shutil
import sys
import typing
from pathlib import Path

import pytest

import dagferry
from dagferry._values import ErrorCode
from harness.dags import MEBIBYTE, Dag, write_noise
from harness.programs import LOOPBACK, LOOPBACK_QUIC, ROOT, assert_same_tree, run
from harness.python import README_EXAMPLE, check_readme_example, raised

failure = functools.partial(raised, dagferry.Error)


def test_the_readmes_example_runs():
    check_readme_example(sys.executable)


def test_mypy_accepts_the_example_and_finds_a_mistake():
    Path("right.py").write_text(README_EXAMPLE)
    Path("wrong.py").write_text(
        "import dagferry\nasync def f() -> None:\n  await dagferry.get_async(1)"
    )
    words = ("--strict", "--config-file", ROOT / "pyproject.toml", "right.py", "wrong.py")
    said = run(sys.executable, "-m", "mypy", *words, expect=1).text
    assert re.findall(r"^(\w+).py:\d+: error.*\[(.*)\]", said, re.M) == [("wrong", "arg-type")]


def test_the_error_codes_are_the_librarys():
    header = (ROOT / "include/dagferry/error.hpp").read_text()
    assert re.findall(r"^  (\w+), +//", header, re.M) == list(typing.get_args(ErrorCode))


def test_get_writes_repeats_and_updates_a_copy(sender, server, data):
    seen = []
    outcome = dagferry.get(server.root, Path("copy"), sources=server.address, progress=seen.append)
    assert_same_tree(data, Path("copy"))
    assert (outcome.root, outcome.path) == (server.root, Path("copy").absolute())
    assert seen[-1].bytes == seen[-1].total_bytes == outcome.bytes > 12 * MEBIBYTE
    assert dagferry.get(server.root, "copy", sources=server.address).wire_bytes < 10_000

    shutil.copytree(data, "newer")
    Path("newer/note.txt").write_text("three")
    root = sender.serve("newer").root
    error = failure(dagferry.get, root, "copy", sources=server.address)
    assert error.code == "exists" and "update=True" in str(error)
    outcome = dagferry.get(root, "copy", sources=[server.address], update=True)
    assert outcome.changes == [dagferry.Change("changed", "note.txt", None)]
    assert_same_tree(Path("newer"), Path("copy"))


def test_get_by_a_ticket_names_the_copy_and_ends_the_send(sender, data):
    sending = sender.start("send", data, "--listen", LOOPBACK).until_ready()
    os.mkdir("elsewhere")
    os.chdir("elsewhere")
    assert dagferry.get(sending.ready["ticket"]).path.name == "data"
    assert_same_tree(Path("../data"), Path("data"))
    assert sending.wait().code == 0


@pytest.mark.parametrize("car", [False, True])
def test_a_car_that_is_granted_by_a_ticket_stays_a_car(sender, data, car):
    os.mkdir("sent")
    sender.run("export", sender.run("add", data).text, "--car", "sent/data.car")
    root = sender.run("add", "sent/data.car").text
    sender.serve()
    granted = sender.run("access", "grant", root, "--label", "ada", "--json").done
    assert dagferry.get(granted["ticket"], car=car).path.name == "data.car"
    assert Path("data.car").read_bytes() == Path("sent/data.car").read_bytes()


def test_quic_works_and_its_assertions_stay_inside_the_module(sender, data):
    server = sender.serve(data, listen=LOOPBACK_QUIC)
    dagferry.get(server.root, "copy", sources=server.address)
    assert_same_tree(data, Path("copy"))
    linked = run("readelf", "--wide", "--dynamic", "--dyn-syms", dagferry._native.__file__).text
    assert "gnutls" in linked and "ngtcp2" not in linked and "__assert_fail" not in linked


def test_ls_and_diff_keep_names_that_are_not_utf8(sender, data):
    odd = os.fsdecode(b"caf\xe9")
    (data / odd).write_text("x")
    server = sender.serve(data)
    entries = dagferry.ls(server.root, sources=server.address)
    assert [(one.name, one.type, one.size) for one in entries] == [
        ("2026", "folder", None),
        (odd, "file", 1),
        ("note.txt", "file", 8),
    ]
    shutil.copytree(data, "mine")
    Path("mine", odd).unlink()
    changes = dagferry.diff(server.root, "mine", sources=server.address)
    assert changes == [dagferry.Change("removed", odd, None)]


def test_what_was_added_has_the_programs_cid_and_can_be_listed_and_copied(sender, data):
    root = dagferry.add(data)
    assert root == sender.run("add", data).text
    assert [one.name for one in dagferry.ls(root)] == ["2026", "note.txt"]
    dagferry.get(root, "copy")
    assert_same_tree(data, Path("copy"))


def test_the_program_fetches_from_python_under_its_rules(node, receiver, new_repo, data):
    Path("token").write_text("sesame")
    with node.serve(data, listen=LOOPBACK, tokens="sesame") as serving, node.events() as events:
        receiver.get(serving.root, serving.addresses[0], "-o", "copy", expect=1)
        refusal = next(one for one in events if one.kind == "access_refused")
        assert refusal.peer == receiver.run("id").text
        receiver.get(serving.root, serving.addresses[0], "-o", "copy", "--token-file", "token")
    assert_same_tree(data, Path("copy"))
    late = new_repo().get(serving.root, serving.addresses[0], "-o", "late", expect=1)
    assert late["error"]["code"] == "unreachable"


def test_a_node_keeps_its_id_and_pushes_with_it(receiver, data):
    with dagferry.Node("mine") as node:
        peer_id = node.peer_id()
        assert failure(dagferry.Node("mine").peer_id).code == "repo_in_use"
    assert "closed" in str(failure(node.peer_id))
    server = receiver.serve("--accept-push", peer_id, "--inbox", "inbox")
    assert failure(dagferry.push, data, server.address).code == "rejected"
    with dagferry.Node("mine") as node:
        assert node.push(data, to=server.address).root == (root := node.add(data))
        assert node.push(f"ipfs://{root}", to=server.address).root == root
    assert_same_tree(data, Path("inbox/data"))


def test_a_partial_copy_is_an_error_that_names_its_gaps(sender):
    dag = Dag()
    lost = dag.add(b"lost")
    root = dag.folder((b"here", dag.add(b"here")), (b"lost", lost))
    server = sender.serve(dag.car(Path("dag.car"), root, without=[lost]))
    error = pickle.loads(
        pickle.dumps(failure(dagferry.get, str(root), "x", sources=server.address))
    )
    assert error.code == "not_found" and "'lost'" in str(error)
    assert list(error.outcome.gaps) == ["lost"]
    assert Path("x/here").read_text() == "here"


def test_bad_input_is_named_and_leaves_nothing(server):
    def said(*arguments, **options):
        error = failure(dagferry.get, *arguments, **options)
        return f"{error.code}: {error}"

    assert re.match("invalid_argument: .*CID", said("nonsense", "x"))
    assert re.match(
        "invalid_argument: .*peer ID", said(server.root, "x", sources=LOOPBACK[:-1] + "1")
    )
    assert re.match("not_found: .*'2025'", said(f"{server.root}/2025", "x", sources=server.address))
    assert re.match("invalid_argument: .*timeout", said(server.root, "x", timeout=0))
    assert re.match("not_found: .*sources=", said(server.root, "x"))
    assert failure(dagferry.add, "absent").code == "not_found"
    assert "no such path" in str(failure(dagferry.push, "absent", server.address))
    with pytest.raises(TypeError, match="rate_limit must be an int"):
        dagferry.get(server.root, "x", rate_limit=-1)
    assert list(Path("state/dagferry/destinations").iterdir()) == []


def test_a_silent_peer_ends_a_call_by_its_timeout(server, proxy):
    link = proxy(server.address, 2 * MEBIBYTE)
    error = failure(dagferry.get, server.root, "x", sources=link.address, timeout=1)
    assert error.code in ("timeout", "unreachable")


def test_a_transfer_pauses_resumes_and_tells_of_it(node, sender, server, data):
    with node.events() as events:
        transfer = node.start_get(server.root, "copy", sources=server.address, rate_limit=5_000_000)
        transfer.pause()
        assert transfer.progress.phase == "paused"
        with pytest.raises(TimeoutError):
            transfer.wait(0.1)
        assert not transfer.done
        transfer.resume()
        assert transfer.wait().root == server.root
        last = next(one for one in events if one.status == "Completed")
    assert (last.transfer, last.cid) == (transfer.id, server.root)
    assert_same_tree(data, Path("copy"))


def test_a_cancelled_transfer_tells_its_peer_and_can_be_continued(sender, proxy, data):
    # The sender would complete if the rest fitted into the sockets' buffers.
    write_noise(data / "2026/large", 64 * MEBIBYTE)
    server = sender.serve(data)
    link = proxy(server.address, 7 * MEBIBYTE)
    transfer = dagferry.start_get(server.root, "copy", sources=link.address)
    link.until_holding()
    assert failure(dagferry.get, server.root, "copy", sources=server.address).code == "exists"
    transfer.cancel()
    assert failure(transfer.wait).code == "cancelled"
    sender.until_transfer(lambda one: one["status"] == "Cancelled")
    assert dagferry.get(server.root, "copy", sources=server.address).wire_bytes < 64 * MEBIBYTE
    assert_same_tree(data, Path("copy"))


def test_an_error_in_the_progress_function_stops_the_call(server, proxy):
    link = proxy(server.address, MEBIBYTE)
    with pytest.raises(ZeroDivisionError):
        dagferry.get(server.root, "copy", sources=link.address, progress=lambda _: 1 / 0)


def test_asyncio_goes_on_meanwhile_and_its_cancellation_stops_the_transfer(server, proxy, data):
    link = proxy(server.address, 7 * MEBIBYTE)

    async def main():
        held = asyncio.create_task(dagferry.get_async(server.root, "copy", sources=link.address))
        await asyncio.to_thread(link.until_holding)
        assert len(await dagferry.ls_async(server.root, sources=server.address)) == 2
        held.cancel()
        with pytest.raises(asyncio.CancelledError):
            await held
        # A transfer that still ran would have the destination.
        await dagferry.get_async(server.root, "copy", sources=server.address)

        async with dagferry.Node() as node:
            events = node.events()
            async with node.start_get(server.root, "second", sources=server.address):
                pass
        return [one.status async for one in events]

    assert "Completed" in asyncio.run(main())
    assert_same_tree(data, Path("copy"))
    assert_same_tree(data, Path("second"))


def test_it_takes_pushes_into_an_inbox_and_publishes_a_name(node, receiver, data):
    assert "inbox" in str(failure(node.serve, accept_push="any"))
    rules = {"accept_push": "any", "inbox": "inbox", "listen": LOOPBACK}
    with node.serve(data, name="set", **rules) as serving:
        with dagferry.start_push(data, serving.addresses) as transfer:
            pass
        assert transfer.wait().root == node.add(data, only_hash=True)
        assert receiver.get("@set", serving.addresses[0], "-o", "copy")["root"] == serving.root
    assert_same_tree(data, Path("inbox/data"))
