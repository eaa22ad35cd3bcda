"""Files and folders between two dagferry processes."""

import os
import stat
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE, Dag, car_cids, field, write_noise
from harness.programs import BINARIES, assert_same_tree, run


def make_tree(entries, top="source"):
    for name, content in entries.items():
        path = Path(top, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.mkdir() if content is None else path.write_bytes(content)
    return Path(top)


@pytest.fixture
def tree(cleanup):
    top = make_tree({"a.txt": b"hello", ".hidden": b"h", "sub/deep/b": b"b" * 100})
    write_noise(top / "sub/big", 3 * MEBIBYTE + 5)
    (top / "link").symlink_to("a.txt")
    return top


@pytest.mark.parametrize("profile", ["unixfs-v1-2025", "unixfs-v0-2015", "sync"])
def test_a_folder_arrives_and_a_second_run_has_nothing_to_do(sender, receiver, tree, profile):
    server = sender.serve(tree, "--profile", profile)
    done = receiver.get(server.root, server.address, "-o", "out")
    assert_same_tree(tree, Path("out"))
    assert (done["status"], done["root"], done["error"]) == ("completed", server.root, None)
    assert done["bytes"] == done["total_bytes"] > 3 * MEBIBYTE

    written = Path("out/sub/big").stat()
    server.stop()
    again = receiver.get(server.root, server.address, "-o", "out")
    assert (again["wire_bytes"], again["bytes"]) == (0, done["bytes"])
    assert Path("out/sub/big").stat().st_ctime_ns == written.st_ctime_ns


@pytest.mark.parametrize("host", ["/ip6/::1", "/dns4/localhost", "/dns/localhost"])
def test_ipv6_and_names(sender, receiver, tree, host):
    listen = "/ip6/::1" if "ip6" in host else "/ip4/127.0.0.1"
    server = sender.serve(tree, listen=listen + "/tcp/0")
    receiver.get(server.root + "/a.txt", server.address.replace(listen, host))
    assert Path("a.txt").read_bytes() == b"hello"


def test_paths_name_the_destination_and_fetch_only_what_they_need(sender, receiver, tree):
    server = sender.serve(tree)
    assert receiver.get(f"ipfs://{server.root}/sub/deep/", server.address)["blocks"] == 4
    assert_same_tree(tree / "sub/deep", Path("deep"))
    receiver.get(f"/ipfs/{server.root}", server.address)
    assert_same_tree(tree, Path(server.root))


@pytest.mark.parametrize("profile", ["unixfs-v1-2025", "unixfs-v0-2015", "sync"])
@pytest.mark.parametrize(
    ("text", "part"),
    [
        ("0:0", slice(0, 1)),
        ("1048570:2097160", slice(1048570, 2097161)),
        ("1048576:2097151", slice(1048576, 2097152)),
        ("3000000:*", slice(3000000, None)),
        ("-10:-1", slice(-10, None)),
        ("3145720:-3", slice(3145720, -2)),
        ("3145730:9999999", slice(3145730, None)),
    ],
)
def test_byte_ranges_are_inclusive(sender, receiver, tree, profile, text, part):
    server = sender.serve(tree, "--profile", profile)
    done = receiver.get(server.root + "/sub/big", server.address, f"--bytes={text}", "-o", "out")
    expected = (tree / "sub/big").read_bytes()[part]
    assert Path("out").read_bytes() == expected
    assert done["wire_bytes"] < len(expected) + 2.1 * MEBIBYTE


def test_scopes_and_selectors(sender, new_repo, tree):
    server = sender.serve(tree)

    def count(path, *flags):
        words = ["get", server.root + path, "--from", server.address, "--car", "-", *flags]
        return len(car_cids(new_repo().run(*words).stdout))

    assert count("/sub/big", "--scope", "block") == 3
    assert count("/sub/big", "--scope", "entity") == 7
    assert count("/sub", "--scope", "entity") == 2
    assert count("/sub", "--scope", "all") == 9
    assert count("", "--selector", '{"R":{":>":{"a":{">":{"@":{}}}},"l":{"depth":4}}}') == 5


def test_streams_in_and_out(sender, tree):
    content = (tree / "sub/big").read_bytes()
    root = sender.run("add", "-", input=content).text
    assert root == sender.run("add", tree / "sub/big").text
    (tree / "sub/big").unlink()
    assert sender.run("export", root, "-o", "-").stdout == content
    sender.run("export", root, "--car", "/dev/null")
    assert stat.S_ISCHR(os.stat("/dev/null").st_mode)


def test_modes_and_times_travel_when_asked_for(sender, receiver, tree):
    (tree / "a.txt").chmod(0o4750)
    (tree / "sub").chmod(0o550)
    names = ["a.txt", "link", "sub/big", "sub", "."]
    for name in names:
        os.utime(tree / name, ns=(0, 1_000_000_000_123), follow_symlinks=False)
    server = sender.serve(tree, "--preserve")
    receiver.get(server.root, server.address, "-o", "out")

    assert_same_tree(tree, Path("out"))
    assert {Path("out", name).lstat().st_mtime_ns for name in names} == {1_000_000_000_123}
    assert stat.S_IMODE(Path("out/sub").stat().st_mode) == 0o550
    assert stat.S_IMODE(Path("out/a.txt").stat().st_mode) == 0o750, "set-ID bits are dropped"


def test_trees_of_other_builders_extract(sender, receiver, fixtures):
    dag = Dag()
    inner = dag.file((dag.add(b"cd"), 2), (dag.add(b""), 0), inline=b"b")
    odd = dag.file(
        (dag.node(field(1, 0) + field(2, b"a")), 1), (inner, 3), (dag.add(b"e", hash_code=0), 1)
    )
    root = dag.value({"files": [dag.folder((b"z", odd), (b"a", dag.file()))]})
    hamt = fixtures / "gateway-conformance/trustless_gateway_car"
    hamt /= "single-layer-hamt-with-multi-block-files.car"
    server = sender.serve(dag.car(Path("odd.car"), root), hamt)

    receiver.get(f"{root}/files/0", server.address, "-o", "odd")
    assert {path.name: path.read_bytes() for path in Path("odd").iterdir()} == {
        "z": b"abcde",
        "a": b"",
    }
    receiver.get(server.ready["roots"][1]["cid"], server.address, "-o", "hamt")
    assert {path.name for path in Path("hamt").iterdir()} == {f"{n}.txt" for n in range(1, 1001)}
    assert {path.stat().st_size for path in Path("hamt").iterdir()} == {1026}


def test_the_example_program_moves_a_folder(tree):
    run(BINARIES / "copy_example", tree, "out", "repos")
    assert_same_tree(tree, Path("out"))


def test_the_metered_example_serves_only_what_is_paid_for(cleanup):
    source = write_noise(Path("source"), 3 * MEBIBYTE + 5)
    lines = run(BINARIES / "metered_example", source, "out", "repos").text.splitlines()
    assert (lines[0], lines[-1]) == ("without credit: failed", "with credit: completed")
    assert len(lines[1:-1]) == 3
    assert_same_tree(source, Path("out"))


def test_a_repeated_block_crosses_once(sender, receiver):
    Path("zeros").write_bytes(bytes(64 * MEBIBYTE))
    server = sender.serve("zeros")
    done = receiver.get(server.root, server.address, "-o", "out")
    assert_same_tree(Path("zeros"), Path("out"))
    assert done["wire_bytes"] < 1.1 * MEBIBYTE
    assert done["bytes"] == done["total_bytes"] > 64 * MEBIBYTE


def test_overlapping_dags_arrive_at_once(sender, new_repo):
    for top in ("one", "two"):
        write_noise(make_tree({top: top.encode()}, top) / "shared", 16 * MEBIBYTE)
    server = sender.serve("one", "two")
    same = new_repo()
    jobs = [
        (root["path"], f"out{number}-{at}", repo, root["cid"])
        for number, root in enumerate(server.ready["roots"])
        for at, repo in enumerate((new_repo(), same))
    ]
    running = [
        repo.start("get", cid, "--from", server.address, "-o", out) for _, out, repo, cid in jobs
    ]
    assert [one.wait().code for one in running] == [0] * 4
    for source, out, _, _ in jobs:
        assert_same_tree(Path(source), Path(out))


@pytest.mark.parametrize("profile", ["unixfs-v1-2025", "unixfs-v0-2015", "sync"])
def test_empty_is_not_missing(sender, new_repo, profile):
    tree = make_tree({"a": b"", "b": b"x", "c": b"", "d": None, "e": b"y", "f": b""})
    for number, source in enumerate((tree, tree / "a", tree / "d")):
        server = sender.serve(source, "--profile", profile)
        repo = new_repo()
        repo.get(server.root, server.address, "--car", f"{number}.car")
        new_repo().get(server.root, server.address, "-o", f"out{number}")
        repo.run("export", server.root, "-o", f"exported{number}")
        assert_same_tree(source, Path(f"out{number}"))
        assert_same_tree(source, Path(f"exported{number}"))


def test_a_huge_folder_is_sharded(sender, receiver):
    names = [f"{number:0100}" for number in range(50_000)]
    server = sender.serve(make_tree(dict.fromkeys(names, b"x")))
    one = receiver.get(f"{server.root}/{names[1234]}", server.address, "-o", "one")
    assert Path("one").read_bytes() == b"x"
    assert one["blocks"] <= 5
    assert one["wire_bytes"] < 100_000
    assert sorted(line["name"] for line in sender.run("ls", server.root, "--json").lines) == names


def test_odd_names(sender, receiver):
    names = [
        b"new\nline",
        b"back\\slash",
        b"\x1b[31mred",
        b"\xff",
        b"-rf",
        b"n" * 255,
        "水".encode() * 85,
    ]
    tree = make_tree({os.fsdecode(name): name for name in names})
    server = sender.serve(tree)
    receiver.get(server.root, server.address, "-o", "out")
    assert_same_tree(tree, Path("out"))

    listing = receiver.run("ls", server.root).text
    assert len(listing.splitlines()) == len(names)
    assert all(shown in listing for shown in (r"new\nline", r"back\\slash", r"\x1b[31m", r"\xff"))
    lines = receiver.run("ls", server.root, "--json").lines
    exact = {bytes.fromhex(line.get("name_hex", line["name"].encode().hex())) for line in lines}
    assert exact == set(names)
    receiver.get(server.root + os.fsdecode(b"/\xff"), server.address)
    assert Path(os.fsdecode(b"\xff")).read_bytes() == b"\xff"


def test_links_stay_links_and_a_fifo_is_reported(sender, receiver):
    tree = make_tree({"folder/file": b"x"})
    for name, target in {"dangling": "/no/where", "loop": "loop", "to-folder": "folder"}.items():
        (tree / name).symlink_to(target)
    os.mkfifo(tree / "pipe")
    added = sender.run("add", tree)
    assert "pipe': it is a FIFO" in added.stderr

    receiver.get(added.text, sender.serve().address, "-o", "out")
    (tree / "pipe").unlink()
    assert_same_tree(tree, Path("out"))


@pytest.mark.parametrize("force", [[], ["--force"]])
@pytest.mark.parametrize(
    "name", [b"..", b"../canary", b".", b"", b"a/b", b"ABSOLUTE", b"canary\0x", b"FILE", b"FOLDER"]
)
def test_no_name_leads_outside(sender, receiver, name, force):
    canary = make_tree({"canary": b"alive"}, "scratch") / "canary"
    dag = Dag()
    evil = dag.add(b"evil")
    entries = {
        b"ABSOLUTE": [(bytes(canary.resolve()), evil)],
        b"FILE": [(b"x", dag.symlink(b"../canary")), (b"x", evil)],
        b"FOLDER": [(b"x", dag.symlink(b"..")), (b"x", dag.folder((b"canary", evil)))],
    }.get(name, [(name, dag.folder((b"canary", evil)))])
    server = sender.serve(dag.car(Path("evil.car"), dag.folder(*entries)))

    done = receiver.get(server.root, server.address, "-o", "scratch/out", *force, expect=1)
    assert done["error"]["code"] == "unsafe_name"
    assert canary.read_bytes() == b"alive"
    assert {path.name for path in Path("scratch").iterdir()} <= {"canary", "out"}


def test_a_symlink_in_the_way_is_replaced_and_never_followed(sender, receiver):
    canary = make_tree({"canary": b"alive"}, "scratch") / "canary"
    canary.chmod(0o600)
    dag = Dag()
    evil = dag.add(b"evil")
    with_mode = dag.symlink(b"../scratch/canary", extra=field(7, 0o777))
    root = dag.folder(
        (b"file", evil), (b"folder", dag.folder((b"canary", evil))), (b"m", with_mode)
    )
    server = sender.serve(dag.car(Path("evil.car"), root))
    Path("out").mkdir()
    Path("out/file").symlink_to("../scratch/canary")
    Path("out/folder").symlink_to("../scratch")

    receiver.get(server.root, server.address, "-o", "out", "--force")
    assert Path("out/file").read_bytes() == Path("out/folder/canary").read_bytes() == b"evil"
    assert (canary.read_bytes(), stat.S_IMODE(canary.stat().st_mode)) == (b"alive", 0o600)
