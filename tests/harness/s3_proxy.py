"""Stands before the S3 server, to count its requests, delay them, or make them fail."""

import fcntl
import os
import re
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from enum import Enum

from harness.services import S3_PORT

PIECE_BYTES = 1 << 20


class Fault(Enum):
    THROTTLE = b"503 SlowDown"
    ERROR = b"500 InternalError"
    CONFLICT = b"409 ConditionalRequestConflict"
    REQUEST_LOST = b"request"
    # The server has done what was asked.
    ANSWER_LOST = b"answer"


def splice_all(source: socket.socket, sink: socket.socket) -> None:
    """In the kernel, so that the proxy does not set a benchmark's pace."""
    reading, writing = os.pipe()
    fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, PIECE_BYTES)
    with suppress(OSError), open(reading), open(writing, "w"):
        while count := os.splice(source.fileno(), writing, PIECE_BYTES):
            while count:
                count -= os.splice(reading, sink.fileno(), count)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


class S3Proxy:
    def __init__(self) -> None:
        self.delay_seconds = 0.0
        # It is given each request's method.
        self.choose_fault: Callable[[str], Fault | None] = lambda _: None
        self.requests: Counter[str] = Counter()
        self.faults = 0
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self.port: int = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        while True:
            threading.Thread(
                target=self._serve, args=self._listener.accept()[:1], daemon=True
            ).start()

    def _serve(self, client: socket.socket) -> None:
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", S3_PORT)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answers = threading.Thread(target=splice_all, args=(server, client), daemon=True)
            answers.start()
            with suppress(OSError):
                self._pass_requests(client, server)
            with suppress(OSError):
                server.shutdown(socket.SHUT_RDWR)
            answers.join()

    def _pass_requests(self, client: socket.socket, server: socket.socket) -> None:
        stream = client.makefile("rb")
        while head := b"".join(iter(lambda: stream.readline().removeprefix(b"\r\n"), b"")):
            method = head.split()[0].decode()
            self.requests[method] += 1
            fault = self.choose_fault(method)
            self.faults += fault is not None
            time.sleep(self.delay_seconds)
            if fault in (Fault.THROTTLE, Fault.ERROR, Fault.CONFLICT):
                return self._refuse(client, fault)
            if fault == Fault.REQUEST_LOST:
                return None
            length = re.search(rb"(?im)^content-length: *(\d+)", head)
            if fault == Fault.ANSWER_LOST and not length:
                client.shutdown(socket.SHUT_WR)
            server.sendall(head + b"\r\n")
            left = int(length[1]) if length else 0
            while left and (piece := stream.read(min(left, PIECE_BYTES))):
                left -= len(piece)
                if fault == Fault.ANSWER_LOST and not left:
                    client.shutdown(socket.SHUT_WR)
                server.sendall(piece)
        return None

    @staticmethod
    def _refuse(client: socket.socket, fault: Fault) -> None:
        body = b"<Error><Code>%s</Code></Error>" % fault.value.split()[1]
        head = b"HTTP/1.1 %s\r\nConnection: close\r\nContent-Length: %d\r\n\r\n"
        client.sendall(head % (fault.value, len(body)) + body)
