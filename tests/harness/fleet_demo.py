"""What `scripts/demo --fleet` shows, in a network namespace of its own."""

import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

from harness.dags import MEBIBYTE, write_noise
from harness.fleet import STORE, Fleet
from harness.programs import Repo, Word, assert_same_tree
from harness.proxy import Proxy

SIZE = 256 * MEBIBYTE


def show(repo: Repo, *words: Word) -> None:
    print("\n$ dagferry", *words)
    finished = repo.run(*words)
    print((finished.stderr + finished.text).strip())


def demonstrate(folder: Path, cleanup: ExitStack) -> None:
    print("Starting PostgreSQL, MinIO and three nodes, each with")
    fleet = Fleet(folder, cleanup)
    print(f"$ dagferry serve --store {STORE} --catalog postgresql://... --accept-push any")
    nodes = [fleet.new_node() for _ in range(3)]
    servers = [node.serve("--accept-push", "any") for node in nodes]
    data = write_noise(folder / "data", SIZE)

    print("\n$ dagferry push data --to NODE1 --to NODE2")
    with Proxy(servers[0].address, SIZE // 2, push=True) as link:
        words = ("push", data, "--to", link.address, "--to", servers[1].address)
        pushing = Repo(folder / "sender", cleanup).start(*words)
        link.until_holding()
        servers[0].process.kill()
        servers[0].wait()
        shutil.rmtree(nodes[0].path)
        print("--- Halfway, node 1 is killed and its disk deleted. ---")
    done = pushing.expect("done")
    print(f"The push has {done['status']}: {done['root']}")
    print(f"The bucket has {len(fleet.packs())} packs.")

    fleet.until_offered(done["root"], servers[2])
    show(nodes[2], "ls")
    copy = folder / "copy"
    show(
        Repo(folder / "receiver", cleanup),
        "get",
        done["root"],
        "--from",
        servers[2].address,
        "-o",
        copy,
    )
    assert_same_tree(data, copy)
    print("\nThe copy from node 3 is identical.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        demonstrate(Path(scratch), stack)
