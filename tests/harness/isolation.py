"""Tests in a network namespace with no way out, where addresses that look public are ours."""

import os
import socket
import struct
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import pytest

from harness.namespace import run_isolated


def isolated(test: Callable[..., None]) -> Callable[..., None]:
    """Runs the test in a pytest of its own, through run_isolated()."""
    if "DAGFERRY_ISOLATED" in os.environ:
        return test

    def outside(request: pytest.FixtureRequest, tmp_path: Path) -> None:
        if run_isolated(tmp_path, "true", expect=None).code != 0:
            pytest.skip("this system allows no namespaces")
        options = [
            "-q",
            "--tb=short",
            "-s",
            "-p",
            "no:cacheprovider",
            "--basetemp",
            str(tmp_path / "inside"),
        ]
        words = [sys.executable, "-m", "pytest", *options, request.node.nodeid]
        inside = run_isolated(tmp_path, *words, expect=None)
        assert inside.code == 0, inside.text + inside.stderr
        print(inside.text)
        if "1 skipped" in inside.text:
            pytest.skip(inside.text)

    return outside


def packet_count() -> int:
    """All IP packets of the namespace, also those that found no route."""
    names, values = (row.split() for row in Path("/proc/net/snmp").read_text().splitlines()[:2])
    counters = dict(zip(names, values, strict=True))
    with suppress(FileNotFoundError):
        counters |= dict(row.split() for row in Path("/proc/net/snmp6").read_text().splitlines())
    wanted = ("OutRequests", "OutNoRoutes", "Ip6OutRequests", "Ip6OutNoRoutes")
    return sum(int(counters.get(name, 0)) for name in wanted)


class NameServer:
    """The namespace's DNS. A record is an IPv4 address, or else the text of a TXT record."""

    def __init__(self, records: Mapping[str, str | list[str]]) -> None:
        assert "DAGFERRY_ISOLATED" in os.environ
        self.records = records
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind(("127.0.0.1", 53))
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        while True:
            query, client = self._socket.recvfrom(512)
            self._socket.sendto(self._answer(query), client)

    def _answer(self, query: bytes) -> bytes:
        labels, at = [], 12
        while size := query[at]:
            labels.append(query[at + 1 : at + 1 + size].decode())
            at += 1 + size
        known = self.records.get(".".join(labels), [])
        records = []
        for value in [known] if isinstance(known, str) else known:
            if value[0].isdigit():
                kind, data = 1, socket.inet_aton(value)
            else:
                kind, data = 16, bytes([len(value)]) + value.encode()
            if query[at + 2] == kind:
                records.append(struct.pack(">HHHIH", 0xC00C, kind, 1, 0, len(data)) + data)
        head = struct.pack(">5H", 0x8180 if known else 0x8183, 1, len(records), 0, 0)
        return query[:2] + head + query[12 : at + 5] + b"".join(records)
