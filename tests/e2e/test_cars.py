"""CARs and DAGs of other shapes than files."""

import csv
import os
import threading
from pathlib import Path

import pytest

from harness.dags import IDENTITY, MEBIBYTE, Dag, car_cids, write_noise
from harness.programs import assert_same_tree


def test_every_fixture_crosses_with_exactly_its_reachable_blocks(new_repo, fixtures):
    with (fixtures / "manifest.tsv").open() as table:
        rows = [row for row in csv.DictReader(table, delimiter="\t") if row["roots"] != "-"]
    assert len(rows) > 35
    for number, row in enumerate(rows):
        source, out = fixtures / row["file"], Path(f"{number}.car")
        reachable, missing = int(row["reachable_non_identity"]), int(row["missing_links"])
        server = new_repo().serve(source)
        assert [root["cid"] for root in server.ready["roots"]] == row["roots"].split(",")
        if missing and not reachable:
            done = new_repo().get(server.root, server.address, "--car", out, expect=1)
            assert done["error"]["code"] == "not_found"
            continue

        done = new_repo().get(server.root, server.address, "--car", out, expect=3 if missing else 0)
        arrived, held = car_cids(out.read_bytes()), car_cids(source.read_bytes(), identity=False)
        assert len(arrived) == len(set(arrived)) == reachable == done["blocks"], row["file"]
        assert set(arrived) <= set(held)
        assert row["dfs_order"] != "yes" or arrived == held
        assert (done["missing_count"], len(done["missing"])) == (missing, min(missing, 1000))
        assert done["wire_bytes"] < 2 * int(row["bytes"]) + 2000, "no repeat is walked again"
        server.stop()


@pytest.mark.parametrize("stored", [True, False])
def test_identity_cids(sender, new_repo, stored):
    dag = Dag()
    inline_leaf = dag.add(b"tiny", hash_code=IDENTITY)
    first, last = dag.add(b"first" * 99), dag.add(b"last" * 99)
    inner = dag.value([first, inline_leaf], IDENTITY)
    middle = dag.value([inner, last])
    root = dag.value([middle], IDENTITY)
    inlined = [] if stored else [inline_leaf, inner, root]
    holed = sender.serve(dag.car(Path("holed.car"), root, without=[*inlined, last]))
    receiver = new_repo()
    assert receiver.get(str(root), holed.address, "--car", "out.car", expect=3)["blocks"] == 2

    whole = new_repo().serve(dag.car(Path("whole.car"), root, without=inlined))
    assert receiver.get(str(root), whole.address, "--car", "out.car")["blocks"] == 3
    assert car_cids(Path("out.car").read_bytes()) == [str(middle), str(first), str(last)]
    assert receiver.run("export", str(root), "--car", "-").stdout == Path("out.car").read_bytes()
    assert new_repo().run("export", str(inline_leaf), "-o", "-").stdout == b"tiny"


@pytest.mark.parametrize("flag", ["-o", "--car"])
def test_one_missing_block_loses_nothing_else(new_repo, flag):
    dag = Dag()
    chunks = [dag.add(bytes([number]) * 100_000) for number in range(20)]
    big = dag.file(*((chunk, 100_000) for chunk in chunks))
    root = dag.folder((b"a", dag.add(b"a")), (b"big", big), (b"z", dag.add(b"z")))
    receiver = new_repo()
    holed = new_repo().serve(dag.car(Path("holed.car"), root, without=[chunks[9]]))

    words = ["get", str(root), flag, "out", "--from"]
    assert f"missing {chunks[9]} at big" in receiver.run(*words, holed.address, expect=3).stderr
    done = receiver.run(*words, holed.address, "--json", expect=3).done
    assert (done["status"], done["missing"]) == (
        "partial",
        [{"cid": str(chunks[9]), "path": "big"}],
    )
    if flag == "-o":
        names = sorted(path.name for path in Path("out").iterdir())
        assert (names[0], names[1][:4], names[1][-5:], names[2]) == ("a", "big.", ".part", "z")
    else:
        assert len(car_cids(Path("out").read_bytes())) == len(dag.blocks) - 1

    repaired = new_repo()
    server = repaired.serve(dag.car(Path("whole.car"), root))
    assert receiver.run(*words, server.address, "--json").done["wire_bytes"] < 101_000
    repaired.run("export", str(root), flag, "expected")
    assert_same_tree(Path("expected"), Path("out"))
    assert not list(Path().rglob("*.part*"))


def test_a_byte_range_goes_on_past_a_missing_chunk(sender, receiver):
    dag = Dag()
    chunks = [dag.add(bytes([number]) * 10) for number in range(6)]
    root = dag.file(*((chunk, 10) for chunk in chunks))
    server = sender.serve(dag.car(Path("holed.car"), root, without=[chunks[2]]))
    receiver.get(str(root), server.address, "--bytes", "10:49", "--car", "out.car", expect=3)
    expected = [root, chunks[1], chunks[3], chunks[4]]
    assert car_cids(Path("out.car").read_bytes()) == [str(cid) for cid in expected]


def test_an_incomplete_car_is_partial(sender):
    dag = Dag()
    kept, lost = dag.add(b"kept"), dag.add(b"lost")
    root = dag.folder((b"kept", kept), (b"lost", lost))
    added = sender.run("add", dag.car(Path("cut.car"), root, without=[lost]), expect=3)
    assert added.text == str(root)
    assert f"missing {lost} at lost" in added.stderr
    assert sender.run("export", f"{root}/kept", "-o", "-").stdout == b"kept"

    sender.run("add", dag.car(Path("rest.car"), without=[root, kept]))
    sender.run("add", "cut.car")


@pytest.mark.parametrize("route", ["file", "pipe", "fifo", "daemon", "daemon pipe", "copy"])
def test_every_route_gives_the_same_blocks(new_repo, fixtures, route):
    folder = fixtures / "kubo-t0054"
    plain = (folder / "lotus_devnet_genesis.car").read_bytes()
    expected = car_cids(plain, identity=False)
    two_roots = Dag().car(Path("two.car"), *[Dag().add(b"", hash_code=IDENTITY)] * 2).read_bytes()
    sections = plain[plain[0] + 1 :]
    variants = {
        "v1": (plain, 1),
        "v2": ((folder / "lotus_devnet_genesis_v2.car").read_bytes(), 1),
        "no roots": ((folder / "lotus_devnet_genesis_shuffled_noroots.car").read_bytes(), 0),
        "two roots": (two_roots + sections, 2),
        "duplicates": (plain + sections, 1),
        "padded": (plain + bytes(1000), 1),
    }
    for name, (content, root_count) in variants.items():
        repo, path = new_repo(), Path(name)
        server = repo.serve() if "daemon" in route else None
        if route == "fifo":
            os.mkfifo(path)
            threading.Thread(target=path.write_bytes, args=[content]).start()
        else:
            path.write_bytes(content)
        words = ["-"] if "pipe" in route else [path, *(["--copy"] if route == "copy" else [])]
        assert len(repo.run("add", *words, input=content).text.split()) == root_count, name
        if route == "copy":
            path.unlink()
        if server:
            fetched = new_repo().run("get", expected[0], "--from", server.address, "--car", "-")
        else:
            fetched = repo.run("export", expected[0], "--car", "-")
        assert car_cids(fetched.stdout) == expected, name


def test_a_car_can_be_sent_as_a_file_and_a_folder_of_cars_as_dags(sender, receiver):
    Path("cars").mkdir()
    roots = []
    for name in ("a", "b"):
        dag = Dag()
        roots.append(dag.add(write_noise(Path(name), MEBIBYTE, seed=ord(name)).read_bytes()))
        dag.car(Path("cars", name + ".car"), roots[-1])
    server = sender.serve("--cars", "cars")
    assert [root["cid"] for root in server.ready["roots"]] == [str(root) for root in roots]

    as_file = sender.serve("cars/a.car", "--as-file")
    receiver.get(as_file.root, as_file.address, "-o", "out")
    assert_same_tree(Path("cars/a.car"), Path("out"))


def test_many_blocks_are_read_and_written_in_batches(new_repo):
    def system_calls(blocks):
        dag = Dag()
        leaves = [dag.add(number.to_bytes(256)) for number in range(blocks)]
        root = dag.value([dag.value(leaves[at : at + 50]) for at in range(0, blocks, 50)])
        server = new_repo().serve(dag.car(Path(f"{blocks}.car"), root))
        receiver = new_repo()
        owner = receiver.serve()
        before = server.status("syscr") + owner.status("syscw")
        done = receiver.get(str(root), server.address, "--car", f"{blocks}.copy")
        assert done["blocks"] == len(dag.blocks)
        return server.status("syscr") + owner.status("syscw") - before

    for blocks in (50_000, 200_000):
        assert system_calls(blocks) < blocks / 4
