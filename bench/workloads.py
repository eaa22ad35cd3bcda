"""The data that is moved. It is the same in every run."""

import hashlib
import itertools
import random
from collections.abc import Callable
from pathlib import Path

from harness.dags import Cid, cbor, varint

BLOCK_BYTES = 256
# As many links as fit in a block.
FANOUT = 5
FILES_PER_FOLDER = 200
CID_PREFIX = bytes([1, 0x71, 0x12, 32])

AddBlock = Callable[[int, list[Cid]], Cid]


def write_small_files(path: Path, count: int) -> Path:
    """Of 1 to 8 KiB each, and all different."""
    noise = random.Random(count)
    for number in range(count):
        folder = path / f"folder{number // FILES_PER_FOLDER:04}"
        if number % FILES_PER_FOLDER == 0:
            folder.mkdir(parents=True)
        (folder / f"file{number:06}.dat").write_bytes(noise.randbytes(noise.randint(1024, 8192)))
    return path


def lines_of(line: Callable[[int], str], size: int) -> bytes:
    """Whole lines, until there are at least `size` bytes."""
    text = bytearray()
    for number in itertools.count():
        if len(text) >= size:
            break
        text += f"{line(number)}\n".encode()
    return bytes(text)


def log_lines(noise: random.Random, size: int) -> bytes:
    """A web server's log."""

    def line(number: int) -> str:
        host = ".".join(map(str, noise.randbytes(3)))
        clock = f"{number // 36000 % 24:02}:{number // 600 % 60:02}:{number // 10 % 60:02}"
        page = f"/{noise.choice(('items', 'users', 'search', 'static'))}/{noise.randrange(50_000)}"
        status = noise.choice((200, 200, 200, 200, 304, 404))
        sent = noise.randrange(90_000)
        return f'10.{host} - - [05/Oct/2026:{clock} +0000] "GET {page} HTTP/1.1" {status} {sent}'

    return lines_of(line, size)


def table_rows(noise: random.Random, size: int) -> bytes:
    """Measurements, as CSV."""

    def row(number: int) -> str:
        day = f"2026-{noise.randint(1, 12):02}-{noise.randint(1, 28):02}"
        values = ",".join(f"{noise.gauss(20, 8):.3f}" for _ in range(4))
        return f"{number},{day},station-{noise.randrange(500)},{values},{noise.getrandbits(32):08x}"

    return lines_of(row, size)


def write_car(path: Path, build: Callable[[AddBlock], Cid]) -> Path:
    """Each block is a DAG-CBOR list of its links, and of bytes that fill it up."""

    def header(root: Cid) -> bytes:
        encoded = cbor({"roots": [root], "version": 1})
        return varint(len(encoded)) + encoded

    section_size = varint(len(CID_PREFIX) + 32 + BLOCK_BYTES)
    with path.open("wb") as file:

        def add(number: int, links: list[Cid]) -> Cid:
            start = bytes([0x81 + len(links)]) + b"".join(map(cbor, links))
            size = BLOCK_BYTES - len(start) - 2
            block = start + bytes([0x58, size]) + number.to_bytes(size)
            cid = CID_PREFIX + hashlib.sha256(block).digest()
            file.write(section_size + cid + block)
            return Cid(cid)

        file.write(header(Cid(CID_PREFIX + bytes(32))))
        root = build(add)
        file.seek(0)
        file.write(header(root))
    return path


def write_tree(path: Path, blocks: int, first: int = 0) -> Path:
    """Its blocks are numbered from `first`, so that trees can have none in common."""

    def subtree(add: AddBlock, number: int) -> Cid:
        children = range(number * FANOUT + 1, min((number + 1) * FANOUT + 1, blocks))
        return add(first + number, [subtree(add, child) for child in children])

    return write_car(path, lambda add: subtree(add, 0))


def write_chain(path: Path, blocks: int) -> Path:
    def chain(add: AddBlock) -> Cid:
        head = add(0, [])
        for height in range(1, blocks):
            head = add(height, [head])
        return head

    return write_car(path, chain)
