"""Tickets as docs/reference/extensions.md specifies them, without any of dagferry's code."""

import base64
import hashlib
import io
from collections.abc import Iterable

from harness.dags import read_varint, varint

PREFIX = "dagferry"
SECRET, PEER, ADDRESS, ROOT, NAME, FILE_NAME = range(1, 7)


def fields_of(ticket: str) -> list[tuple[int, bytes]]:
    text = ticket.removeprefix(PREFIX).upper()
    body = base64.b32decode(text + "=" * (-len(text) % 8))[:-4]
    stream = io.BytesIO(body)
    assert read_varint(stream) == 1
    fields = []
    while stream.tell() < len(body):
        fields.append((read_varint(stream), stream.read(read_varint(stream))))
    return fields


def ticket_of(fields: Iterable[tuple[int, bytes]], version: int = 1) -> str:
    body = varint(version) + b"".join(varint(tag) + varint(len(one)) + one for tag, one in fields)
    text = base64.b32encode(body + hashlib.sha256(body).digest()[:4]).decode()
    return PREFIX + text.lower().rstrip("=")
