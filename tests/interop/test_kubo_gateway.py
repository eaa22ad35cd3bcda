"""Trustless HTTP against Kubo's gateway, in both roles."""

from http.client import IncompleteRead
from pathlib import Path
from urllib.parse import quote

from harness.dags import MEBIBYTE, Dag, car_cids, write_noise
from harness.gateway import CAR_TYPE, ask
from harness.programs import GATEWAY, assert_same_tree

SIZE = 24 * MEBIBYTE
RANGES = ["0:*", "0:0", "512:*", "512:1023", "256:-257", "-1024:*", "-9999:-3", "1000:99999"]


def write_data():
    write_noise(Path("data/large"), SIZE)
    for number in range(1500):
        write_noise(Path(f"data/many/{number:0200}"), 10, number % 1000)
    return Path("data")


def test_we_fetch_from_kubo_and_resume_after_a_cut(kubo, receiver, proxy, cleanup):
    kubo.run("config", "profile", "apply", "unixfs-v1-2025")
    root = kubo.run("add", "-rQ", write_data())
    kubo.start(cleanup)
    link = proxy(kubo.gateway, SIZE // 2, once=True)
    running = receiver.start("get", root, "--from", link.address, "-o", "copy")
    link.until_holding()
    link.cut()
    done = running.expect("done")
    assert done["status"] == "completed"
    assert_same_tree(Path("data"), Path("copy"))
    assert done["wire_bytes"] < SIZE + 3 * MEBIBYTE


def test_blocks_that_kubo_times_out_on_are_named_and_the_rest_arrives(kubo, receiver, cleanup):
    dag = Dag()
    files = [(b"%02d" % at, dag.add(b"%02d" % at * 4000)) for at in range(39)]
    folder = dag.folder((b"inner", dag.add(b"under a lost folder")))
    root, lost = dag.folder(*files, (b"folder", folder)), [files[3][1], folder]
    kubo.run("dag", "import", "--pin-roots=false", dag.car(Path("most.car"), root, without=lost))
    kubo.run("config", "Gateway.RetrievalTimeout", "1s")
    kubo.start(cleanup)
    done = receiver.get(
        str(root), kubo.gateway, "--car", "rest.car", "--max-restarts", "0", expect=3
    )
    assert [one["cid"] for one in done["missing"]] == [str(cid) for cid in lost]
    assert all("504" in one["reason"] for one in done["missing"])
    assert len(car_cids(Path("rest.car").read_bytes())) == len(files)


def test_kubo_imports_what_we_serve(kubo, sender):
    server = sender.serve(write_data(), *GATEWAY)
    car = ask(server.ready["gateway"], f"/ipfs/{server.root}?format=car").body
    Path("served.car").write_bytes(car)
    assert f"{server.root}\tsuccess" in kubo.run("dag", "import", "served.car")
    kubo.run("get", "-o", "copy", server.root)
    assert_same_tree(Path("data"), Path("copy"))


def blocks_from(gateway, path, dups):
    try:
        reply = ask(gateway, path, accept=f"{CAR_TYPE}; version=1; order=dfs; dups={dups}")
    except IncompleteRead as broken:
        return car_cids(broken.partial.removesuffix(b"\x7f"))
    return car_cids(reply.body) if reply.status == 200 else reply.status


def paths_in(sender, root):
    """Some of each folder's entries, as far as the DAG is files."""
    sender.run("export", root, "-o", root, expect=None)
    paths = [""]
    for folder in [Path(root), *sorted(Path(root).rglob("*"))]:
        if folder.is_dir() and not folder.is_symlink():
            entries = sorted(folder.iterdir())
            paths += [quote(f"/{one.relative_to(root)}") for one in {*entries[:6], *entries[-2:]}]
    return paths


def test_our_cars_have_kubos_blocks_in_kubos_order(kubo, sender, fixtures, cleanup):
    cars = sorted((fixtures / "gateway-conformance").rglob("*.car"))
    for car in cars:
        kubo.run("dag", "import", "--pin-roots=false", car)
    kubo.run("config", "--json", "Gateway.NoFetch", "true")
    kubo.start(cleanup)
    server = sender.serve(*cars, *GATEWAY)
    queries = [f"dag-scope={scope}" for scope in ("all", "entity", "block")]
    queries += [f"dag-scope=entity&entity-bytes={one}" for one in RANGES]
    through_cbor = {
        "dir-with-dag-cbor-with-links.car": [
            "/document",
            "/document/files/single",
            "/document/files/multiblock",
        ],
        "dag-cbor-traversal.car": ["/foo/link"],
    }
    differences, compared = [], 0
    for shared in server.ready["roots"]:
        root, name = shared["cid"], Path(shared["path"]).name
        for path in {*paths_in(sender, root), *through_cbor.get(name, [])}:
            for query, dups in ((query, dups) for query in queries for dups in "yn"):
                url = f"/ipfs/{root}{path}?{query}"
                ours = blocks_from(server.ready["gateway"], url, dups)
                theirs = blocks_from(kubo.gateway, url, dups)
                compared += isinstance(ours, list)
                if ours != theirs:
                    differences.append((name, path, query, dups, ours, theirs))
    assert not differences
    assert compared > 2000
