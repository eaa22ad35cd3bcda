"""Random faults in a fleet, beside pushes, fetches, rm and gc. scripts/fleet-faults runs more."""

import os
import random
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import sleep

import pytest

from harness.dags import MEBIBYTE, write_noise
from harness.isolation import isolated
from harness.programs import assert_same_tree
from harness.s3_proxy import Fault

ROUNDS = int(os.environ.get("DAGFERRY_FLEET_ROUNDS", "10"))
FIRST_SEED = int(os.environ.get("DAGFERRY_FIRST_SEED", "0"))
NODES = 3
KEPT_ROOTS = 4
QUICK = ("--restart-backoff", "100ms")
SERVE = ("--accept-push", "any", "--idle-timeout", "15s", "--complete-timeout", "15s")


class Scene:
    def __init__(self, fleet, new_repo):
        self.fleet, self.new_repo = fleet, new_repo
        self.nodes = [fleet.new_node() for _ in range(NODES)]
        self.servers = [self.serve(number) for number in range(NODES)]
        # Those that were reported complete, and not removed, with their sources.
        self.roots = {}
        self.counts = Counter()

    def serve(self, number):
        return self.nodes[number].serve(*SERVE, listen=f"/ip4/127.0.0.1/tcp/{4001 + number}")

    def addresses(self, flag, dice):
        return [word for one in dice.sample(self.servers, NODES) for word in (flag, one.address)]

    def once(self, repo, *words):
        try:
            return repo.run(*words, "--json").done
        finally:
            shutil.rmtree(repo.path)

    def push(self, source, addresses):
        words = ("push", source, *addresses, *QUICK, "--limit-rate", "8MiB")
        return self.once(self.new_repo(), *words)["root"]

    def fetch(self, root, source, addresses):
        self.once(self.new_repo(), "get", root, *addresses, *QUICK, "-o", "copy")
        assert_same_tree(source, Path("copy"))
        shutil.rmtree("copy")

    def collect(self, roots, node):
        """Through a node that may be killed, so each command may have to be given again."""
        for root in roots:
            while (listed := node.run("ls", "--json", expect=None)).code or root in listed.text:
                node.run("rm", root, expect=None)
        self.counts[f"gc ended with {node.run('gc', expect=None).code}"] += 1

    def kill_node(self, dice):
        number = dice.randrange(NODES)
        self.servers[number].process.kill()
        self.servers[number].wait()
        self.counts["nodes killed"] += 1
        return number

    def play(self, seed):
        dice = random.Random(seed)
        source = Path(f"source{seed}")
        # The sources have blocks in common, so a push counts on what a gc may be deleting.
        for number in dice.sample(range(8), 4):
            write_noise(source / f"shared{number}", MEBIBYTE, number)
        for number in range(20):
            write_noise(
                source / f"own{number}", dice.choice((100, 300_000)), 100 * (seed + 1) + number
            )
        doomed = dice.sample(sorted(self.roots), max(0, len(self.roots) - KEPT_ROOTS + 1))
        for root in doomed:
            shutil.rmtree(self.roots.pop(root))
        share = dice.choice((0, 0.1, 0.3))
        faults = random.Random(seed)
        self.fleet.proxy.choose_fault = lambda _: (
            faults.choice(list(Fault)) if faults.random() < share else None
        )
        with ThreadPoolExecutor() as pool:
            pushing = pool.submit(self.push, source, self.addresses("--to", dice))
            jobs = [pool.submit(self.collect, doomed, dice.choice(self.nodes))]
            if self.roots:
                wanted = dice.choice(sorted(self.roots.items()))
                jobs.append(pool.submit(self.fetch, *wanted, self.addresses("--from", dice)))
            killed = None
            for fault in dice.sample(("node", "database", "none"), 2):
                sleep(dice.uniform(0, 0.8))
                if fault == "node":
                    killed = self.kill_node(dice)
                elif fault == "database":
                    self.fleet.postgres.crash()
                    self.fleet.postgres.start()
                    self.counts["crashes of the database"] += 1
            for job in jobs:
                job.result()
            self.roots[pushing.result()] = source
        if killed is not None:
            if dice.random() < 0.3:
                shutil.rmtree(self.nodes[killed].path)
                self.counts["disks deleted"] += 1
            self.servers[killed] = self.serve(killed)
        self.fleet.proxy.choose_fault = lambda _: None
        self.fleet.until_offered(pushing.result(), *self.servers)


@pytest.mark.timeout(600 + 30 * ROUNDS)
@isolated
def test_nothing_is_lost_stuck_or_left_over(fleet, new_repo):
    scene = Scene(fleet, new_repo)
    for seed in range(FIRST_SEED, FIRST_SEED + ROUNDS):
        print(f"seed {seed}", end="\r")
        scene.play(seed)
    print(f"{ROUNDS} rounds: {dict(scene.counts)}, {fleet.proxy.faults} faults of S3")

    node = scene.nodes[0]
    node.until_transfer(lambda _: all(one["finished"] for one in node.transfers()))
    node.run("gc")
    fresh = fleet.new_node().serve()
    for root, source in scene.roots.items():
        scene.fetch(root, source, ["--from", fresh.address])
    node.run("verify")
    indexed = fleet.postgres.query("SELECT encode(path, 'escape') FROM files WHERE is_pack")
    assert {f"s3://packs/{key}" for key in fleet.packs()} == set(indexed.split())
    assert [
        one for one in node.run("doctor", "--json", expect=None).lines if "fault" in one.values()
    ] == []

    node.run("rm", *{one["cid"] for one in node.run("ls", "--json").lines})
    node.run("gc")
    assert fleet.packs() == {}
