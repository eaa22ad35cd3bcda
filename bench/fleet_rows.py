"""A fleet on real PostgreSQL and MinIO, which share the machine with its nodes and its clients."""

import json
import os
import pickle
import random
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import contenders
from harness.dags import car_blocks, write_noise
from harness.fleet import Fleet
from harness.namespace import run_isolated
from harness.programs import BINARIES, assert_same_tree, run
from report import Result
from rig import GIBIBYTE, Bench, Contender, Sample, Setting, watching
from workloads import write_tree

MILLION = 1_000_000
S3_DELAY_SECONDS = 0.03
NODE_MEBIBYTES = 256
LOOK_UPS = 2000
# As docs/how-to/run-a-fleet.md advises, and what counts the queries.
SETTINGS = ("shared_buffers=1GB", "max_wal_size=8GB", "shared_preload_libraries=pg_stat_statements")


def large_file(bench: Bench, fleet: Fleet) -> Result:
    """The 1 GiB file from a bucket that is 30 ms away"""
    source = write_noise(bench.folder / "source", GIBIBYTE)
    server = fleet.new_node().serve(fleet.s3.upload(source, "out"))
    fleet.proxy.delay_seconds = S3_DELAY_SECONDS

    def rclone() -> Sample:
        remote = f":s3,provider=Minio,env_auth,endpoint='{os.environ['AWS_ENDPOINT_URL']}':"
        sample = bench.measure(
            "rclone", "copy", "--config=", f"{remote}datasets/out", bench.scratch
        )
        assert_same_tree(source, bench.out)
        return sample

    ours, local = "dagferry get", "dagferry get, with no bucket"
    pulls = {
        name: contenders.pull(bench, one, source, "-o")
        for name, one in ((ours, server), (local, bench.repo().serve(source)))
    }
    result = Result(bench.in_turn(pulls | {"rclone copy": rclone}))
    result.compare(ours, "rclone copy", 0.7)
    result.compare(local, "rclone copy")
    result.add("Peak memory, MiB", result.peak_mebibytes(ours), at_most=NODE_MEBIBYTES)
    return result


def small_blocks(bench: Bench, fleet: Fleet) -> Result:
    """A million small blocks, into and out of a bucket that is 30 ms away"""
    source = write_tree(bench.folder / "tree.car", MILLION)
    sender = bench.repo()
    root = sender.run("add", source).text
    sender.run("export", root, "--car", bench.folder / "walked.car")
    fleet.postgres.query("CREATE EXTENSION pg_stat_statements SCHEMA public")
    fleet.proxy.delay_seconds = S3_DELAY_SECONDS
    result = Result()
    for name, repo, words in (
        ("push", sender, ("push", root, "--to")),
        ("pull", bench.new_repo(), ("get", root, "--car", bench.out, "--from")),
    ):
        server = fleet.new_node().serve("--accept-push", "any")
        fleet.postgres.query("SELECT pg_stat_statements_reset()")
        fleet.proxy.requests.clear()
        with watching(server.process) as usage:
            sample = bench.measure(*repo.words(*words, server.address))
        queries = int(fleet.postgres.query("SELECT sum(calls) FROM pg_stat_statements"))
        result.add(f"Seconds for the {name}", sample.seconds)
        result.add(f"S3 requests of the {name}", fleet.proxy.requests.total(), at_most=999)
        result.add(f"Queries of the {name}", queries, at_most=1999)
        peak = round(usage.peak_mebibytes)
        result.add(f"Peak memory of the node in the {name}, MiB", peak, at_most=NODE_MEBIBYTES)
        server.stop()
    assert_same_tree(bench.folder / "walked.car", bench.out)
    return result


def index(bench: Bench, fleet: Fleet) -> Result:
    """Adding ten CARs of a million blocks from a bucket"""
    node, dice = fleet.new_node(), random.Random(0)
    known: list[str] = []
    adds, look_ups = [], []
    bench.fresh_bytes = 0
    for number in range(10):
        car = write_tree(bench.folder / "tree.car", MILLION, first=number * MILLION)
        known += (str(cid) for cid, _ in dice.sample(car_blocks(car.read_bytes()), LOOK_UPS))
        url = fleet.s3.upload(car, f"{number}.car")
        run("sync", "-f", bench.folder)
        adds.append(bench.measure(*node.words("add", url)))
        if number in (0, 9):
            cids = "\n".join(dice.sample(known, LOOK_UPS)).encode()
            timed = run(BINARIES / "library_bench", "look-up", fleet.postgres.url, input=cids)
            look_ups.append(json.loads(timed.stdout)["seconds"])
    size = int(fleet.postgres.query("SELECT pg_database_size(current_database())"))
    peak = round(max(one.receiver.peak_mebibytes for one in adds if one.receiver))
    result = Result()
    result.add("Blocks a second", 10 * MILLION / sum(one.seconds for one in adds), 100_000)
    result.add("Blocks a second in the last CAR", MILLION / adds[-1].seconds)
    result.add("Milliseconds for a look-up among ten million", 1000 * look_ups[1])
    result.add("The same, relative to one million", look_ups[1] / look_ups[0], at_most=2)
    result.add("Bytes in the database for each block", size / (10 * MILLION))
    result.add("Peak memory of the node, MiB", peak, at_most=NODE_MEBIBYTES)
    return result


def nodes(bench: Bench, fleet: Fleet) -> Result:
    """512 MiB from one node of a fleet or three, each limited to 32 MiB/s"""
    source = write_noise(bench.folder / "source", GIBIBYTE // 2)
    root = fleet.new_node().run("add", fleet.s3.upload(source, "source")).text
    servers = [fleet.new_node().serve("--limit-rate", "32MiB") for _ in range(3)]
    fleet.proxy.delay_seconds = S3_DELAY_SECONDS

    def contender(count: int) -> Contender:
        words = [word for server in servers[:count] for word in ("--from", server.address)]
        get = bench.new_repo().words("get", root, *words, "-o", bench.out)
        return lambda: bench.fetched(source, servers[0].process, *get)

    result = Result(bench.in_turn({"one node": contender(1), "three nodes": contender(3)}))
    result.add("Speed of three, relative to one", result.speed("three nodes", "one node"), 2.7)
    return result


def changes(bench: Bench, fleet: Fleet) -> Result:
    """From a command's end on one node of a fleet until a peer of another sees its effect"""
    here, client = fleet.new_node(), bench.repo()
    here.serve()
    address = fleet.new_node().serve().address
    times: dict[str, list[float]] = {"a root": [], "a name": [], "a grant": [], "a revocation": []}

    def time_until(change: str, code: int, target: str, token: str = "") -> None:
        start = time.perf_counter()
        variables = os.environ | ({"DAGFERRY_TOKEN": token} if token else {})
        words = ("get", target, "--from", address, "--car", os.devnull)
        while client.run(*words, env=variables, expect=None).code != code:
            shutil.rmtree(client.path)
        times[change].append(time.perf_counter() - start)
        shutil.rmtree(client.path)

    for number in range(bench.runs):
        paths = [write_noise(bench.folder / f"{number}-{n}", 100, 3 * number + n) for n in range(3)]
        time_until("a root", 0, here.run("add", paths[0]).text)
        here.run("add", paths[1], "--name", f"name{number}")
        time_until("a name", 0, f"@name{number}")
        root = here.run("add", paths[2], "--private").text
        token = here.run("access", "grant", root, "--label", "peer", "--json").done["token"]
        time_until("a grant", 0, root, token=token)
        here.run("access", "revoke", "peer")
        time_until("a revocation", 1, root, token=token)
    result = Result(runs=bench.runs)
    for change, seconds in times.items():
        result.add(f"Seconds for {change}, at worst", max(seconds), at_most=1)
    return result


def isolated(row: Callable[[Bench, Fleet], Result]) -> Callable[[Bench], Result]:
    """Runs the row in a process of its own, in the namespace that the services need."""

    def outside(bench: Bench) -> Result:
        words = (row.__name__, bench.folder, bench.runs, int(bench.on_disk))
        result: Result = pickle.loads(
            run_isolated(bench.folder, sys.executable, __file__, *words).stdout
        )
        return result

    outside.__doc__ = row.__doc__
    return outside


def main(name: str, folder: str, runs: str, on_disk: str) -> None:
    with ExitStack() as cleanup:
        setting = Setting(int(runs), Path(folder), Path(folder), alone=True)
        bench = Bench(setting, on_disk == "1", cleanup)
        result = globals()[name](bench, Fleet(bench.folder, cleanup, *SETTINGS))
    sys.stdout.buffer.write(pickle.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
