"""dagferry beside other programs, on the same data."""

import socket
import threading
import time
from pathlib import Path

import contenders
from delay_proxy import DelayProxy
from harness.dags import MEBIBYTE, write_noise
from harness.programs import assert_same_tree
from report import Race
from rig import GIBIBYTE, PATIENCE_SECONDS, Bench, Contender, Sample
from workloads import write_chain, write_small_files, write_tree

FILES = 20_000
BLOCKS = 1_000_000


def one_file(bench: Bench) -> Race:
    """One 1 GiB file"""
    source = write_noise(bench.folder / "source", GIBIBYTE)
    sender = bench.repo()
    server = sender.serve(source)
    field = {
        "the limit": contenders.limit_probe(bench, source),
        "dagferry get": contenders.pull(bench, server, source, "-o"),
        "dagferry push": contenders.push(bench, source),
    }
    if bench.go:
        car = bench.folder / "source.car"
        sender.run("export", server.root, "--car", car)
        field["Go"] = contenders.go_graphsync(bench, bench.go, car, server.root, source, "-leaves")
        car.unlink()
    if bench.kubo:
        field["Bitswap"] = contenders.bitswap(bench, bench.kubo, source, server.root)
    if not bench.setting.alone:
        field["rsync over ssh"] = contenders.rsync_over_ssh(bench, source)
    race = Race(bench.in_turn(field))
    for ours in ("dagferry get", "dagferry push"):
        race.expect(ours, "the limit", 0.85)
        for theirs in ("Go", "Bitswap", "rsync over ssh"):
            race.expect(ours, theirs, 2)
    return race


def small_files(bench: Bench) -> Race:
    """20,000 files of 1 to 8 KiB"""
    source = write_small_files(bench.folder / "source", FILES)
    server = bench.repo().serve(source)
    field = {
        "local rsync": contenders.local_rsync(bench, source),
        "dagferry": contenders.pull(bench, server, source, "-o"),
    }
    if not bench.setting.alone:
        field["rsync over ssh"] = contenders.rsync_over_ssh(bench, source)
    if bench.kubo:
        field["Bitswap"] = contenders.bitswap(bench, bench.kubo, source, server.root)
    race = Race(bench.in_turn(field))
    for theirs, target in (("local rsync", 0.85), ("rsync over ssh", 1.25), ("Bitswap", 8)):
        race.expect("dagferry", theirs, target)
    return race


def pull_car(bench: Bench, car: Path, expected: Path) -> tuple[Contender, str]:
    # In a repo of its own, or the sender would serve from the expected output.
    exporter = bench.new_repo()
    root = exporter.run("add", car, seconds=PATIENCE_SECONDS).text
    exporter.run("export", root, "--car", expected, seconds=PATIENCE_SECONDS)
    assert expected.stat().st_size == car.stat().st_size
    bench.empty_scratch()
    server = bench.repo().serve(car)
    return contenders.pull(bench, server, expected, "--car"), server.root


def race_for_car(
    bench: Bench, car: Path, target: float, warm_up: bool = False, **others: Contender
) -> Race:
    expected = bench.folder / "expected.car"
    ours, root = pull_car(bench, car, expected)
    field = {"dagferry": ours}
    if bench.go:
        field["Go"] = contenders.go_graphsync(bench, bench.go, car, root, expected, "-out")
    race = Race(bench.in_turn(field | others, warm_up))
    race.expect("dagferry", "Go", target)
    return race


def tree(bench: Bench) -> Race:
    """A tree of 1,000,000 blocks of 256 bytes"""
    return race_for_car(bench, write_tree(bench.folder / "tree.car", BLOCKS), 5)


def chain(bench: Bench) -> Race:
    """A chain 10,000 deep, and ten times that"""
    # Go's memory grows with the square of the depth, so it cannot finish the longer one.
    longer = write_chain(bench.folder / "longer.car", 100_000)
    ours = {"dagferry, 100,000": pull_car(bench, longer, bench.folder / "whole.car")[0]}
    race = race_for_car(bench, write_chain(bench.folder / "chain.car", 10_000), 5, False, **ours)
    race.expect("dagferry, 100,000", "Go", 5)
    return race


def cold_start(bench: Bench) -> Race:
    """Ten small blocks, from a cold start"""
    bench.runs *= 60
    bench.fresh_bytes = 0
    return race_for_car(bench, write_tree(bench.folder / "small.car", 10), 2, warm_up=True)


def plain_tcp(bench: Bench, source: Path, listener: socket.socket, port: int) -> Contender:
    def send() -> None:
        with listener.accept()[0] as connection, source.open("rb") as file:
            connection.sendfile(file)

    def contend() -> Sample:
        threading.Thread(target=send, daemon=True).start()
        start = time.perf_counter()
        with socket.create_connection(("127.0.0.1", port)) as link, bench.out.open("wb") as file:
            while data := link.recv(MEBIBYTE):
                file.write(data)
        sample = Sample(time.perf_counter() - start)
        assert_same_tree(source, bench.out)
        return sample

    return contend


def long_link(bench: Bench) -> Race:
    """512 MiB at 400 Mbit/s, with a round trip of 200 ms"""
    source = write_noise(bench.folder / "source", GIBIBYTE // 2)
    server = bench.repo().serve(source)
    listener = bench.cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    port = server.address.split("/")[4]
    plain, ours = (
        bench.cleanup.enter_context(DelayProxy(int(target), 0.2, 400e6 / 8))
        for target in (listener.getsockname()[1], port)
    )
    via = server.address.replace(f"/tcp/{port}/", f"/tcp/{ours.port}/")
    field = {
        "plain TCP": plain_tcp(bench, source, listener, plain.port),
        "dagferry": contenders.pull(bench, server, source, "-o", via),
    }
    race = Race(bench.in_turn(field))
    race.expect("dagferry", "plain TCP", 0.8)
    return race


def race_to_add(bench: Bench, source: Path) -> Race:
    def ours(*flags: str) -> Contender:
        return lambda: bench.measure(*bench.new_repo().words("add", source, *flags))

    def kubo(program: Path) -> Sample:
        environment = contenders.new_kubo(program, bench.scratch / "kubo").environment
        return bench.measure(program, "add", "-rQ", source, env=environment)

    field = {"dagferry": ours(), "dagferry --copy": ours("--copy")}
    if program := bench.kubo:
        field["Kubo"] = lambda: kubo(program)
    race = Race(bench.in_turn(field))
    roots = {sample.output for samples in race.samples.values() for sample in samples}
    assert len(roots) == 1, roots
    race.expect("dagferry", "Kubo", 1.5)
    return race


def add_file(bench: Bench) -> Race:
    """Adding the 1 GiB file"""
    return race_to_add(bench, write_noise(bench.folder / "source", GIBIBYTE))


def add_files(bench: Bench) -> Race:
    """Adding the 20,000 files"""
    return race_to_add(bench, write_small_files(bench.folder / "source", FILES))
