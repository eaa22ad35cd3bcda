"""dagferry beside other programs, on the same data."""

import os
import socket
import threading
import time
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from unittest import mock

import contenders
from delay_proxy import DelayProxy
from harness.dags import MEBIBYTE, write_noise
from harness.programs import DAGFERRY, LOOPBACK_QUIC, assert_same_tree, run
from report import Result
from rig import GIBIBYTE, PATIENCE_SECONDS, Bench, Contender, Sample
from workloads import write_chain, write_small_files, write_tree

FILES = 20_000
BLOCKS = 1_000_000
WHOLE_JOB, PUSH, FETCH = "dagferry serve and get", "dagferry push", "dagferry get"
RSYNC = "rsync over ssh"


def without_sha_instructions(row: Callable[[Bench], Result]) -> Callable[[Bench], Result]:
    """OpenSSL, Go and dagferry then take the processor for an older one."""

    @wraps(row)
    def masked(bench: Bench) -> Result:
        with mock.patch.dict(os.environ, OPENSSL_ia32cap=":~0x20000000", GODEBUG="cpu.sha=off"):
            return row(bench)

    masked.__doc__ = f"{row.__doc__}, without SHA instructions"
    return masked


def one_file(bench: Bench) -> Result:
    """One 1 GiB file"""
    source = write_noise(bench.folder / "source", GIBIBYTE)
    sender = bench.repo()
    server = sender.serve(source)
    field = {
        WHOLE_JOB: contenders.serve_and_get(bench, source),
        PUSH: contenders.push(bench, source),
        FETCH: contenders.pull(bench, server, source, "-o"),
    }
    if not bench.on_disk:
        field["the limit"] = contenders.limit_probe(bench, source)
    if bench.go:
        car = bench.folder / "source.car"
        sender.run("export", server.root, "--car", car)
        field["Go"] = contenders.go_graphsync(bench, bench.go, car, server.root, source, "-leaves")
        car.unlink()
    if bench.kubo:
        field["Bitswap"] = contenders.bitswap(bench, bench.kubo, source, server.root)
    if not bench.setting.alone:
        field[RSYNC] = contenders.rsync_over_ssh(bench, source)
    result = Result(bench.in_turn(field))
    for ours in (WHOLE_JOB, PUSH):
        result.compare(ours, RSYNC, None if bench.on_disk else 1.4)
    for theirs, target in ((RSYNC, None), ("the limit", 0.8), ("Go", 3), ("Bitswap", 2)):
        result.compare(FETCH, theirs, target)
    peak = max(map(result.peak_mebibytes, (WHOLE_JOB, PUSH, FETCH)))
    result.add("Peak memory of dagferry, MiB", peak, at_most=40)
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
        WHOLE_JOB: contenders.serve_and_get(bench, source),
        PUSH: contenders.push(bench, source),
        FETCH: contenders.pull(bench, server, source, "-o"),
        "local rsync": contenders.local_rsync(bench, source),
    }
    if not bench.setting.alone:
        field[RSYNC] = contenders.rsync_over_ssh(bench, source)
    if bench.kubo:
        field["Bitswap"] = contenders.bitswap(bench, bench.kubo, source, server.root)
    result = Result(bench.in_turn(field))
    for theirs, target in ((RSYNC, 1.4), ("local rsync", 0.8)):
        result.compare(WHOLE_JOB, theirs, None if bench.on_disk else target)
    result.compare(PUSH, RSYNC)
    for theirs, target in ((RSYNC, 1.25), ("local rsync", 0.85), ("Bitswap", 8)):
        result.compare(FETCH, theirs, target)
    peak = max(map(result.peak_mebibytes, (WHOLE_JOB, PUSH, FETCH)))
    result.add("Peak memory of dagferry, MiB", peak)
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


def race_for_car(bench: Bench, car: Path, target: float, **others: Contender) -> Result:
    expected = bench.folder / "expected.car"
    ours, root = pull_car(bench, car, expected)
    field = {"dagferry get": ours}
    if bench.go:
        field["Go"] = contenders.go_graphsync(bench, bench.go, car, root, expected, "-out")
    result = Result(bench.in_turn(field | others))
    result.compare("dagferry get", "Go", target)
    return result


def tree(bench: Bench) -> Result:
    """A tree of 1,000,000 blocks of 256 bytes"""
    result = race_for_car(bench, write_tree(bench.folder / "tree.car", BLOCKS), 10)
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
    result = race_for_car(bench, write_chain(bench.folder / "chain.car", 10_000), 5, **ours)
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
    result.compare("dagferry get", "plain TCP", 0.93)
    return result


def race_to_add(bench: Bench, source: Path) -> Result:
    def ours(*flags: str) -> Contender:
        return lambda: bench.measure(*bench.new_repo().words("add", source, *flags))

    def kubo(program: Path, *flags: str) -> Sample:
        repo = contenders.new_kubo(program, bench.folder / "kubo")
        repo.run("config", "--json", "Experimental.FilestoreEnabled", "true")
        sample = bench.measure(program, "add", "-rQ", *flags, source, env=repo.environment)
        run("rm", "-r", bench.folder / "kubo")
        return sample

    field = {"dagferry add": ours(), "dagferry add --copy": ours("--copy")}
    if program := bench.kubo:
        # Kubo's file store takes only what lies beside its repo.
        field["ipfs add --nocopy"] = lambda: kubo(program, "--nocopy")
        field["ipfs add"] = lambda: kubo(program)
    result = Result(bench.in_turn(field))
    roots = {sample.output for samples in result.samples.values() for sample in samples}
    assert len(roots) == 1, roots
    result.compare("dagferry add", "ipfs add --nocopy", 1.5)
    result.compare("dagferry add --copy", "ipfs add", 1)
    return result


def add_file(bench: Bench) -> Result:
    """Adding the 1 GiB file"""
    return race_to_add(bench, write_noise(bench.folder / "source", GIBIBYTE))


def add_files(bench: Bench) -> Result:
    """Adding the 20,000 files"""
    return race_to_add(bench, write_small_files(bench.folder / "source", FILES))
