"""A TCP proxy on loopback that can hold a transfer at an exact byte."""

import socket
import threading
from contextlib import suppress
from typing import Self

from harness.programs import PATIENCE_SECONDS


class Proxy:
    """Passes on the first `limit` bytes from the server, and the rest after release()."""

    def __init__(self, address: str, limit: int) -> None:
        parts = address.split("/")
        assert parts[2] == "127.0.0.1"
        self._port = int(parts[4])
        self._listener = socket.create_server(("127.0.0.1", 0))
        parts[4] = str(self._listener.getsockname()[1])
        self.address = "/".join(parts)
        self._left = limit
        self._holding = threading.Event()
        self._released = threading.Event()
        self._sockets: list[socket.socket] = []
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cut()
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self.release()
        for one in (self._listener, *self._sockets):
            one.close()

    def until_holding(self) -> None:
        assert self._holding.wait(PATIENCE_SECONDS)

    def release(self) -> None:
        self._released.set()

    def cut(self) -> None:
        for one in self._sockets:
            with suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.create_connection(("127.0.0.1", self._port))
                self._sockets += [client, server]
                for arguments in ((client, server, False), (server, client, True)):
                    threading.Thread(target=self._carry, args=arguments, daemon=True).start()

    def _carry(self, source: socket.socket, sink: socket.socket, limited: bool) -> None:
        with suppress(OSError):
            while data := source.recv(1 << 20):
                if limited and not self._released.is_set():
                    passed, data = data[: self._left], data[self._left :]
                    sink.sendall(passed)
                    self._left -= len(passed)
                    if self._left == 0:
                        self._holding.set()
                        self._released.wait()
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
