"""What the profile `sync` and compression save on a slow link, and what they cost on a fast one."""

import os
import random
from collections.abc import Callable, Sequence
from pathlib import Path

import contenders
from delay_proxy import DelayProxy
from harness.dags import MEBIBYTE, write_noise
from harness.programs import Background, assert_same_tree, run
from report import Result
from rig import GIBIBYTE, Bench, Contender, Sample
from workloads import log_lines, table_rows, write_small_files

SYNC = ("--profile", "sync")
HEADERS = Path("/usr/include")
RSYNC = "rsync over ssh"
RSYNC_Z = "rsync -z over ssh"

Change = Callable[[Path, random.Random], None]


def slow_link(bench: Bench, port: int) -> DelayProxy:
    return bench.cleanup.enter_context(DelayProxy(port, 0.02, 10e6))


def slow_link_to(bench: Bench, server: Background) -> tuple[DelayProxy, str]:
    """With the address that leads through it."""
    port = server.address.split("/")[4]
    link = slow_link(bench, int(port))
    return link, server.address.replace(f"/tcp/{port}/", f"/tcp/{link.port}/")


def slow_rsync(bench: Bench, source: Path, out: Path, *flags: str) -> tuple[DelayProxy, Contender]:
    links = []

    def via(port: int) -> int:
        links.append(slow_link(bench, port))
        return links[0].port

    rsync = contenders.rsync_over_ssh(bench, source, *flags, out=out, via=via)
    return links[0], rsync


def write_log(data: Path) -> None:
    (data / "access.log").write_bytes(log_lines(random.Random(0), 32 * MEBIBYTE))


def write_table(data: Path) -> None:
    (data / "table.csv").write_bytes(table_rows(random.Random(0), 64 * MEBIBYTE))


def write_image(data: Path) -> None:
    write_noise(data / "image.bin", 64 * MEBIBYTE)


def write_folders(data: Path) -> None:
    write_small_files(data / "files", 3600)


def append_to_log(data: Path, noise: random.Random) -> None:
    with (data / "access.log").open("ab") as file:
        file.write(log_lines(noise, MEBIBYTE))


def insert_rows(data: Path, noise: random.Random) -> None:
    rows = (data / "table.csv").read_bytes().splitlines(keepends=True)
    for _ in range(10):
        rows.insert(noise.randrange(len(rows)), table_rows(noise, 1))
    (data / "table.csv").write_bytes(b"".join(rows))


def overwrite_pages(data: Path, noise: random.Random) -> None:
    with (data / "image.bin").open("r+b") as file:
        for page in noise.sample(range(64 * MEBIBYTE // 4096), 50):
            file.seek(page * 4096)
            file.write(noise.randbytes(4096))


def rename_folders(data: Path, _: random.Random) -> None:
    for folder in list((data / "files").iterdir()):
        folder.rename(folder.with_name(f"{folder.name}-done"))


def race_to_mirror(
    bench: Bench,
    writers: Sequence[Callable[[Path], None]],
    nights: Sequence[Sequence[Change]],
    at_most: float,
) -> Result:
    """Sums each program's updates of its own copy, which it has made itself."""
    data = bench.folder / "data"
    data.mkdir()
    for write in writers:
        write(data)
    # rsync would take a file of the same size and second as unchanged.
    for path in data.rglob("*"):
        os.utime(path, (1e9, 1e9))
    sender, receiver, copy = bench.repo(), bench.repo(), bench.folder / "copy"
    server = sender.serve()
    receiver.get(sender.run("add", data, *SYNC).text, server.address, "-o", copy)
    link, address = slow_link_to(bench, server)

    def ours() -> Sample:
        added = bench.measure(*sender.words("add", data, *SYNC))
        words = ("get", added.output.decode().strip(), "--from", address, "--update", "--delete")
        fetched = bench.measure(*receiver.words(*words, "-o", copy))
        assert_same_tree(data, copy)
        return Sample(added.seconds + fetched.seconds)

    field: dict[str, tuple[DelayProxy, Contender]] = {"dagferry add and get": (link, ours)}
    for name, flags in {} if bench.setting.alone else {RSYNC: (), RSYNC_Z: ("-z",)}.items():
        run("cp", "-a", data, out := bench.folder / name)
        field[name] = slow_rsync(bench, data, out, "--no-whole-file", "--delete", *flags)

    bench.fresh_bytes = 0
    noise = random.Random(1)
    totals = {name: Sample(0) for name in field}
    for night in nights:
        for change in night:
            change(data, noise)
        for name, (_, update) in field.items():
            totals[name].seconds += update().seconds

    result = Result({name: [total] for name, total in totals.items()})
    result.compare("dagferry add and get", RSYNC)
    for name, (one, _) in field.items():
        result.add(f"Traffic of {name}, bytes", one.carried_bytes)
    if RSYNC in field:
        ratio = link.carried_bytes / field[RSYNC][0].carried_bytes
        result.add(f"Our traffic, relative to {RSYNC}", ratio, at_most=at_most)
    return result


def log(bench: Bench) -> Result:
    """1 MiB appended to a log of 32 MiB, at 10 MB/s"""
    return race_to_mirror(bench, [write_log], [[append_to_log]], 1)


def table(bench: Bench) -> Result:
    """Ten rows inserted into a CSV of 64 MiB, at 10 MB/s"""
    return race_to_mirror(bench, [write_table], [[insert_rows]], 2)


def pages(bench: Bench) -> Result:
    """Fifty writes of 4 KiB in 64 MiB of random bytes, at 10 MB/s"""
    return race_to_mirror(bench, [write_image], [[overwrite_pages]], 4)


def renames(bench: Bench) -> Result:
    """18 folders with 16 MiB renamed, at 10 MB/s"""
    return race_to_mirror(bench, [write_folders], [[rename_folders]], 0.05)


def week(bench: Bench) -> Result:
    """A week of those four in 176 MiB, at 10 MB/s"""
    nights: list[list[Change]] = [[append_to_log] for _ in range(7)]
    for night, change in zip(
        nights[1::2], (insert_rows, overwrite_pages, rename_folders), strict=True
    ):
        night.append(change)
    return race_to_mirror(
        bench, [write_log, write_table, write_image, write_folders], nights, 0.333
    )


def headers(bench: Bench) -> Result:
    """A first copy of /usr/include, at 10 MB/s"""
    server = bench.repo().serve(HEADERS)
    link, address = slow_link_to(bench, server)
    field = {"dagferry get": (link, contenders.pull(bench, server, HEADERS, "-o", address))}
    added = bench.in_turn({"add": lambda: bench.measure(*bench.new_repo().words("add", HEADERS))})
    if not bench.setting.alone:
        field[RSYNC_Z] = slow_rsync(bench, HEADERS, bench.out, "-z")
    result = Result(bench.in_turn({name: one for name, (_, one) in field.items()}))
    result.samples["dagferry add and get"] = [
        Sample(add.seconds + get.seconds)
        for add, get in zip(added["add"], result.samples["dagferry get"], strict=True)
    ]
    for ours in ("dagferry add and get", "dagferry get"):
        result.compare(ours, RSYNC_Z, 1)
    for name, (one, _) in field.items():
        result.add(f"Traffic of {name}, bytes", one.carried_bytes // bench.runs)
    return result


def race_without_compression(bench: Bench, source: Path) -> Result:
    def pull(*flags: str) -> Contender:
        return contenders.pull(bench, bench.repo().serve(source, *flags), source, "-o")

    field = {"dagferry get": pull(), "without compression": pull("--compression", "off")}
    result = Result(bench.in_turn(field, warm_up=True))
    result.compare("dagferry get", "without compression", 0.97)
    return result


def near_noise(bench: Bench) -> Result:
    """The 1 GiB file, which does not compress"""
    return race_without_compression(bench, write_noise(bench.folder / "source", GIBIBYTE))


def near_text(bench: Bench) -> Result:
    """1 GiB of logs, on a link that is faster than zstd"""
    lines = log_lines(random.Random(0), 16 * MEBIBYTE)
    source = bench.folder / "source"
    with source.open("wb") as file:
        for day in range(64):
            file.write(lines.replace(b"2026", b"%d" % (1960 + day)))
    return race_without_compression(bench, source)


def add_sync(bench: Bench) -> Result:
    """Adding the 1 GiB file under the profile sync"""
    source = write_noise(bench.folder / "source", GIBIBYTE)

    def add(*flags: str) -> Contender:
        return lambda: bench.measure(*bench.new_repo().words("add", source, *flags))

    result = Result(bench.in_turn({"dagferry add": add(*SYNC), "the default profile": add()}))
    result.compare("dagferry add", "the default profile", 0.5)
    return result
