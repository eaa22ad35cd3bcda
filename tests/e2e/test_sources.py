"""`get` with several sources."""

import signal
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE, Dag, car_cids, write_noise
from harness.gateway import ask
from harness.programs import GATEWAY, assert_same_tree

SIZE = 64 * MEBIBYTE


@pytest.fixture
def data(cleanup):
    write_noise(Path("data/large"), SIZE)
    for number in range(300):
        write_noise(Path(f"data/{number % 10}/{number}"), 3000, number)
    return Path("data")


def sources(*addresses):
    return [word for address in addresses for word in ("--from", address)]


def test_peers_and_gateways_share_the_work_and_the_summary_says_how(new_repo, receiver, data):
    servers = [new_repo().serve(data, *GATEWAY, "--limit-rate", "16MiB") for _ in range(3)]
    names = [servers[0].ready["peer"], servers[1].ready["peer"], servers[2].ready["gateway"]]
    words = ("get", servers[0].root, *sources(servers[0].address, servers[1].address, names[2]))
    done = receiver.run(*words, "-o", "copy", "--json").done
    assert_same_tree(data, Path("copy"))
    assert [one["source"] for one in done["sources"]] == names
    assert all(one["bytes"] > MEBIBYTE and not one["error"] for one in done["sources"])
    assert sum(one["blocks"] for one in done["sources"]) == done["blocks"]

    said = new_repo().run(*words, "-o", "again").stderr
    assert all(f"{name} gave " in said for name in names)


def test_one_killed_one_corrupting_and_one_healthy(new_repo, receiver, mock_gateway, data):
    doomed, honest = new_repo().serve(data), new_repo().serve(data, *GATEWAY)
    healthy = new_repo().serve(data, "--limit-rate", "24MiB")

    def corrupt(path):
        reply = ask(honest.ready["gateway"], path)
        reply.body = reply.body[:-1] + bytes([reply.body[-1] ^ 1])
        return reply

    liar = mock_gateway(corrupt)
    flags = ("-o", "copy", "--limit-rate", "60MiB")
    running = receiver.start(
        "get", doomed.root, *sources(doomed.address, liar.url, healthy.address), *flags
    )
    running.expect("progress", lambda line: line["bytes"] > 4 * MEBIBYTE)
    doomed.stop(signal.SIGKILL)
    done = running.expect("done")
    assert done["status"] == "completed"
    assert_same_tree(data, Path("copy"))
    killed, corrupting, rest = done["sources"]
    assert killed["error"] and killed["bytes"] < SIZE
    assert corrupting["error"]["code"] == "corrupt"
    assert rest["error"] is None and rest["bytes"] > 0


def test_a_frozen_source_loses_its_share_before_it_counts_as_stalled(
    new_repo, receiver, proxy, data
):
    frozen, healthy = new_repo().serve(data), new_repo().serve(data, "--limit-rate", "32MiB")
    link = proxy(frozen.address, 3 * MEBIBYTE)
    words = ("--from", healthy.address, "-o", "copy", "--stall-interval", "1h")
    done = receiver.get(frozen.root, link.address, *words)
    link.until_holding()
    assert_same_tree(data, Path("copy"))
    assert done["sources"][0]["bytes"] < 3 * MEBIBYTE


def test_two_halves_give_the_whole(new_repo, receiver):
    dag = Dag()
    root = dag.value([dag.value([dag.chain(3), dag.add(b"%d" % -at)]) for at in range(200)])
    cids = list(dag.blocks)
    halves = [
        new_repo().serve(dag.car(Path(f"{at}.car"), root, without=cids[at::2]), *GATEWAY)
        for at in range(2)
    ]
    whole = new_repo().run("add", dag.car(Path("whole.car"), root))
    assert whole.text == str(root)
    for second in (halves[1].address, halves[1].ready["gateway"]):
        words = ("--from", second, "--car", "-")
        fetched = new_repo().run("get", str(root), "--from", halves[0].address, *words)
        assert "restart" not in fetched.stderr
        assert sorted(car_cids(fetched.stdout)) == sorted(map(str, cids))

    lost = dag.add(b"%d" % -7)
    third = new_repo().serve(dag.car(Path("3.car"), root, without=[lost]))
    fourth = new_repo().serve(dag.car(Path("4.car"), root, without=[lost]))
    words = ("--from", fourth.address, "--car", "partial.car")
    done = receiver.get(str(root), third.address, *words, expect=3)
    assert [one["cid"] for one in done["missing"]] == [str(lost)]


def test_when_every_source_fails_each_cause_is_named(new_repo, receiver, data):
    gone = new_repo().serve(data)
    gone.stop()
    closed = new_repo().serve(data, "--allow", gone.ready["peer"])
    error = receiver.get(gone.root, gone.address, "--from", closed.address, expect=1)["error"]
    assert "every source failed" in error["message"]
    assert f"{gone.ready['peer']}: " in error["message"]
    assert "refused" in error["message"] and "allow-list" in error["message"]
