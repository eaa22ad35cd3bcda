"""Blocks and CARs, written and read without any of dagferry's code."""

import base64
import hashlib
import io
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

RAW, DAG_PB, DAG_CBOR = 0x55, 0x70, 0x71
IDENTITY, SHA2_256 = 0x00, 0x12
BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
MEBIBYTE = 1 << 20


def varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def read_varint(stream: io.BytesIO) -> int:
    byte = stream.read(1)[0]
    return byte if byte < 0x80 else byte & 0x7F | read_varint(stream) << 7


@dataclass(frozen=True)
class Cid:
    binary: bytes

    def __str__(self) -> str:
        if self.binary[0] == 1:
            return "b" + base64.b32encode(self.binary).decode().lower().rstrip("=")
        number = int.from_bytes(self.binary)
        return "".join(BASE58[number // 58**place % 58] for place in reversed(range(46)))


Value = int | str | bytes | Cid | Sequence["Value"] | dict[str, "Value"]


def cbor(value: Value) -> bytes:
    def head(major: int, number: int) -> bytes:
        if number < 24:
            return bytes([major << 5 | number])
        power = next(power for power in range(4) if number < 256 ** (2**power))
        return bytes([major << 5 | 24 + power]) + number.to_bytes(2**power)

    if isinstance(value, int):
        return head(0, value)
    if isinstance(value, bytes):
        return head(2, len(value)) + value
    if isinstance(value, str):
        return head(3, len(value.encode())) + value.encode()
    if isinstance(value, Cid):
        return head(6, 42) + cbor(b"\0" + value.binary)
    if isinstance(value, dict):
        pairs = sorted((cbor(key), cbor(item)) for key, item in value.items())
        return head(5, len(pairs)) + b"".join(key + item for key, item in pairs)
    return head(4, len(value)) + b"".join(map(cbor, value))


def field(tag: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return varint(tag << 3) + varint(value)
    return varint(tag << 3 | 2) + varint(len(value)) + value


class Dag:
    def __init__(self) -> None:
        self.blocks: dict[Cid, bytes] = {}

    def add(self, data: bytes, codec: int = RAW, hash_code: int = SHA2_256) -> Cid:
        digest = data if hash_code == IDENTITY else hashlib.sha256(data).digest()
        cid = Cid(b"".join(map(varint, (1, codec, hash_code, len(digest)))) + digest)
        self.blocks[cid] = data
        return cid

    def value(self, value: Value, hash_code: int = SHA2_256) -> Cid:
        return self.add(cbor(value), DAG_CBOR, hash_code)

    def chain(self, length: int) -> Cid:
        head = self.value("genesis")
        for height in range(1, length):
            head = self.value({"prev": head, "state": self.add(b"%d" % height)})
        return head

    def node(self, data: bytes, links: Iterable[tuple[bytes, Cid]] = ()) -> Cid:
        encoded = (
            field(1, cid.binary) + field(2, name) + field(3, len(self.blocks.get(cid, b"")))
            for name, cid in links
        )
        return self.add(b"".join(field(2, link) for link in encoded) + field(1, data), DAG_PB)

    def folder(self, *entries: tuple[bytes, Cid]) -> Cid:
        return self.node(field(1, 1), entries)

    def symlink(self, target: bytes, extra: bytes = b"") -> Cid:
        return self.node(field(1, 4) + field(2, target) + extra)

    def file(self, *chunks: tuple[Cid, int], inline: bytes = b"", extra: bytes = b"") -> Cid:
        sizes = [size for _, size in chunks]
        data = field(1, 2) + field(2, inline) + field(3, len(inline) + sum(sizes))
        data += b"".join(field(4, size) for size in sizes)
        return self.node(data + extra, ((b"", cid) for cid, _ in chunks))

    def car(self, path: Path, *roots: Cid, without: Iterable[Cid] = ()) -> Path:
        left_out = set(without)
        path.write_bytes(car_of(roots, (b for b in self.blocks.items() if b[0] not in left_out)))
        return path


def car_of(roots: Sequence[Cid], blocks: Iterable[tuple[Cid, bytes]]) -> bytes:
    sections = [cbor({"roots": roots, "version": 1}), *(cid.binary + data for cid, data in blocks)]
    return b"".join(varint(len(section)) + section for section in sections)


def car_blocks(content: bytes, identity: bool = True) -> list[tuple[Cid, bytes]]:
    """The blocks of a CARv1 or CARv2 in order. Each sha2-256 block is checked."""
    if content.startswith(b"\x0a\xa1gversion\x02"):
        start, size = (int.from_bytes(content[at : at + 8], "little") for at in (27, 35))
        content = content[start : start + size]
    stream = io.BytesIO(content)
    stream.read(read_varint(stream))
    blocks = []
    while stream.tell() < len(content) and (size := read_varint(stream)):
        section = stream.read(size)
        assert len(section) == size
        reader = io.BytesIO(section)
        for _ in range(0 if section[0] == SHA2_256 else 2):
            read_varint(reader)
        hash_code = read_varint(reader)
        digest = reader.read(read_varint(reader))
        if hash_code == SHA2_256:
            assert hashlib.sha256(section[reader.tell() :]).digest() == digest
        if identity or hash_code != IDENTITY:
            blocks.append((Cid(section[: reader.tell()]), section[reader.tell() :]))
    return blocks


def car_cids(content: bytes, identity: bool = True) -> list[str]:
    return [str(cid) for cid, _ in car_blocks(content, identity)]


def write_random(path: Path, size: int) -> Path:
    """Slower than write_noise(), but random throughout."""
    path.write_bytes(random.Random(size).randbytes(size))
    return path


def write_noise(path: Path, size: int, seed: int = 0) -> Path:
    """It neither compresses nor repeats. Each mebibyte is the first in another alphabet."""
    source = random.Random(seed)
    noise = source.randbytes(MEBIBYTE)
    alphabet = bytearray(range(256))
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        for offset in range(0, size, MEBIBYTE):
            file.write(noise[: size - offset].translate(alphabet))
            source.shuffle(alphabet)
    return path
