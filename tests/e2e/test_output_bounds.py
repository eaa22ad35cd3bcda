"""Output that would not fit, or that a small DAG multiplies, is refused before it is written."""

import os
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE, Dag, write_noise
from harness.programs import DAGFERRY, LOOPBACK, assert_same_tree


def repeated_file(dag, leaf, fanouts):
    top, size = dag.add(leaf), len(leaf)
    for fanout in fanouts:
        top, size = dag.file(*[(top, size)] * fanout), size * fanout
    return top


def repeated_folders(dag, fanouts):
    top = dag.add(b"x")
    for fanout in fanouts:
        top = dag.folder(*((b"%04d" % number, top) for number in range(fanout)))
    return top


BOMBS = {
    "petabyte": lambda dag: repeated_file(dag, b"x" * MEBIBYTE, [1024] * 3),
    "petabyte of zeros": lambda dag: repeated_file(dag, bytes(MEBIBYTE), [1024] * 3),
    "4 GiB": lambda dag: repeated_file(dag, b"x" * MEBIBYTE, [64, 64]),
    "tiny chunks": lambda dag: repeated_file(dag, b"x", [1000] * 3),
    "files": lambda dag: repeated_folders(dag, [1000] * 4),
}


def disk_bytes(top):
    return sum(path.lstat().st_blocks * 512 for path in Path(top).rglob("*"))


@pytest.mark.parametrize("bomb", BOMBS)
def test_a_small_dag_that_stands_for_a_huge_tree_is_refused_at_once(sender, receiver, bomb):
    dag = Dag()
    root = BOMBS[bomb](dag)
    server = sender.serve(dag.car(Path("bomb.car"), root))
    Path("out").mkdir()
    error = receiver.get(str(root), server.address, "-o", "out/copy", expect=1)["error"]
    assert error["code"] == "limit" and "--allow-expansion" in error["message"]

    inbox = receiver.serve("--accept-push", "any", "--inbox", "out/inbox")
    assert "--push-quota" in sender.push("bomb.car", inbox.address, expect=1)["error"]["message"]
    assert disk_bytes("out") < 65536
    # It is only as files that it is large.
    receiver.get(str(root), server.address, "--car", "copy.car")
    if bomb != "files":
        assert sender.run("export", root, "-o", "-", expect=1).stdout == b""


def test_a_flag_allows_the_expansion(sender):
    dag = Dag()
    root = repeated_file(dag, bytes(MEBIBYTE), [1024, 1024, 32])
    sender.run("add", dag.car(Path("zeros.car"), root))
    sender.run("export", root, "-o", "zeros", expect=1)
    words = [DAGFERRY, "--repo", sender.path, "export", root, "-o", "-", "--allow-expansion"]
    with os.popen(" ".join(map(str, words)), "r") as stream:
        assert stream.read(4 * MEBIBYTE) == "\0" * 4 * MEBIBYTE


def test_the_holes_of_a_sparse_file_take_no_space(sender, receiver):
    write_noise(Path("data/image"), MEBIBYTE)
    with Path("data/image").open("r+b") as file:
        file.seek(40 * MEBIBYTE)
        file.write(b"middle")
        file.truncate(64 * MEBIBYTE)
    server = sender.serve("data")
    receiver.get(server.root, server.address, "-o", "copy")
    assert_same_tree(Path("data"), Path("copy"))
    assert disk_bytes("copy") < 3 * MEBIBYTE
    receiver.run("verify")


def test_a_known_size_is_checked_first_and_holes_and_old_files_do_not_count(in_namespace):
    for number in range(12):
        write_noise(Path(f"large/{number}"), 2 * MEBIBYTE, number)
    for number in range(5):
        write_noise(Path(f"fits/{number}"), 2 * MEBIBYTE, number)
    Path("fits/sparse").touch()
    os.truncate("fits/sparse", 64 * MEBIBYTE)
    said = in_namespace(f"""
        mkdir disk && mount -t tmpfs -o size=16m none disk
        exec 3< <({DAGFERRY} --repo sender serve --json --listen {LOOPBACK})
        read -r ready <&3
        from=$(grep -o '/ip4/[^"]*' <<<"$ready" | head -n 1)
        get() {{
          root=$({DAGFERRY} --repo sender add "$1")
          {DAGFERRY} --repo receiver get $root --from $from -o disk/copy "${{@:2}}"
        }}
        get large && exit 1
        [ -z "$(ls disk)" ]
        get large --protocol data-transfer && exit 1
        [ -z "$(ls disk)" ]
        get fits
        echo changed > fits/0
        get fits --update
        diff -r fits disk/copy
        get fits --update --min-free 1GiB
    """).stderr
    assert said.count("No space left for 24") == 2


def test_every_writer_takes_a_floor_of_free_space(sender):
    root = sender.run("add", write_noise(Path("data"), MEBIBYTE)).text
    for words in [
        ("export", root, "-o", "copy"),
        ("export", root, "--car", "copy.car"),
        ("add", "--copy", "data"),
    ]:
        assert "--min-free" in sender.run(*words, "--min-free", "1000000GB", expect=1).stderr
        sender.run(*words)
