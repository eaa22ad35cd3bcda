"""dagferry beside other programs, on the same data."""

import socket
import threading
import time
from pathlib import Path

import contenders
from delay_proxy import DelayProxy
from harness.dags import MEBIBYTE, write_noise
from harness.programs import DAGFERRY, LOOPBACK_QUIC, assert_same_tree
from report import Result
from rig import GIBIBYTE, PATIENCE_SECONDS, Bench, Contender, Sample
from workloads import write_chain, write_small_files, write_tree

FILES = 20_000
BLOCKS = 1_000_000


def one_file(bench: Bench) -> Result:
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
    result = Result(bench.in_turn(field))
    for ours in ("dagferry get", "dagferry push"):
        result.compare(ours, "the limit", 0.85)
        for theirs in ("Go", "Bitswap", "rsync over ssh"):
            result.compare(ours, theirs, 2)
    result.add("Peak memory of dagferry get, MiB", result.peak_mebibytes("dagferry get"))
    return result


def quic(bench: Bench) -> Result:
    """The 1 GiB file over QUIC"""
    source = write_noise(bench.folder / "source", GIBIBYTE)
    sender = bench.repo()
    server = sender.serve(source, listen=LOOPBACK_QUIC)
    field = {
        "dagferry get": contenders.pull(bench, server, source, "-o"),
        "dagferry over TCP": contenders.pull(bench, bench.repo().serve(source), source, "-o"),
    }
    if bench.go:
        car = bench.folder / "source.car"
        sender.run("export", server.root, "--car", car)
        field["Go over QUIC"] = contenders.go_graphsync(
            bench, bench.go, car, server.root, source, "-leaves", LOOPBACK_QUIC
        )
        car.unlink()
    result = Result(bench.in_turn(field))
    result.compare("dagferry get", "Go over QUIC", 1.5)
    result.compare("dagferry get", "dagferry over TCP", 0.5)
    result.add("Peak memory of dagferry get, MiB", result.peak_mebibytes("dagferry get"))
    return result


def small_files(bench: Bench) -> Result:
    """20,000 files of 1 to 8 KiB"""
    source = write_small_files(bench.folder / "source", FILES)
    server = bench.repo().serve(source)
    field = {
        "local rsync": contenders.local_rsync(bench, source),
        "dagferry get": contenders.pull(bench, server, source, "-o"),
    }
    if not bench.setting.alone:
        field["rsync over ssh"] = contenders.rsync_over_ssh(bench, source)
    if bench.kubo:
        field["Bitswap"] = contenders.bitswap(bench, bench.kubo, source, server.root)
    result = Result(bench.in_turn(field))
    for theirs, target in (("local rsync", 0.85), ("rsync over ssh", 1.25), ("Bitswap", 8)):
        result.compare("dagferry get", theirs, target)
    result.add("Peak memory of dagferry get, MiB", result.peak_mebibytes("dagferry get"))
    return result


def pull_car(
    bench: Bench, car: Path, expected: Path, program: Path = DAGFERRY
) -> tuple[Contender, str]:
    # In a repo of its own, or the sender would serve from the expected output.
    exporter = bench.new_repo()
    root = exporter.run("add", car, seconds=PATIENCE_SECONDS).text
    exporter.run("export", root, "--car", expected, seconds=PATIENCE_SECONDS)
    assert expected.stat().st_size == car.stat().st_size
    bench.empty_scratch()
    server = bench.repo(program).serve(car)
    return contenders.pull(bench, server, expected, "--car", program=program), server.root


def race_for_car(bench: Bench, car: Path, **others: Contender) -> Result:
    expected = bench.folder / "expected.car"
    ours, root = pull_car(bench, car, expected)
    field = {"dagferry get": ours}
    if bench.go:
        field["Go"] = contenders.go_graphsync(bench, bench.go, car, root, expected, "-out")
    result = Result(bench.in_turn(field | others))
    result.compare("dagferry get", "Go", 5)
    return result


def tree(bench: Bench) -> Result:
    """A tree of 1,000,000 blocks of 256 bytes"""
    result = race_for_car(bench, write_tree(bench.folder / "tree.car", BLOCKS))
    for name in result.samples:
        result.add(f"Peak memory of {name}, MiB", result.peak_mebibytes(name))
    return result


def chain(bench: Bench) -> Result:
    """A chain 10,000 deep"""
    # Go's memory grows with the square of the depth, so it cannot finish the longer one.
    longer = write_chain(bench.folder / "longer.car", 100_000)
    ours = {
        "dagferry get, ten times as deep": pull_car(bench, longer, bench.folder / "whole.car")[0]
    }
    result = race_for_car(bench, write_chain(bench.folder / "chain.car", 10_000), **ours)
    result.compare("dagferry get, ten times as deep", "Go", 5)
    return result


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


def long_link(bench: Bench) -> Result:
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
        "dagferry get": contenders.pull(bench, server, source, "-o", via),
    }
    result = Result(bench.in_turn(field))
    result.compare("dagferry get", "plain TCP", 0.8)
    return result


def race_to_add(bench: Bench, source: Path) -> Result:
    def ours(*flags: str) -> Contender:
        return lambda: bench.measure(*bench.new_repo().words("add", source, *flags))

    def kubo(program: Path) -> Sample:
        environment = contenders.new_kubo(program, bench.scratch / "kubo").environment
        return bench.measure(program, "add", "-rQ", source, env=environment)

    field = {"dagferry add": ours(), "dagferry add --copy": ours("--copy")}
    if program := bench.kubo:
        field["Kubo"] = lambda: kubo(program)
    result = Result(bench.in_turn(field))
    roots = {sample.output for samples in result.samples.values() for sample in samples}
    assert len(roots) == 1, roots
    result.compare("dagferry add", "Kubo", 1.5)
    return result


def add_file(bench: Bench) -> Result:
    """Adding the 1 GiB file"""
    return race_to_add(bench, write_noise(bench.folder / "source", GIBIBYTE))


def add_files(bench: Bench) -> Result:
    """Adding the 20,000 files"""
    return race_to_add(bench, write_small_files(bench.folder / "source", FILES))
