"""A TCP proxy on loopback that can hold, cut, mute or slow a transfer at an exact byte.

As a program, `python3 -m harness.proxy ADDRESS BYTES` prints its own address, cuts the link once
after that many bytes, and runs until its standard input closes.
"""

import re
import socket
import sys
import threading
import time
from contextlib import suppress
from typing import Self

from harness.programs import PATIENCE_SECONDS

NO_LIMIT = 1 << 62
PACED_BYTES = 1024


class Proxy:
    """Passes on the first `limit` bytes of data, and the rest after release().

    Data comes from the server, or with `push` from the client. With `once`, only the connection
    that reaches the limit is held, and in both directions.
    """

    def __init__(
        self,
        address: str,
        limit: int = NO_LIMIT,
        push: bool = False,
        once: bool = False,
        bytes_per_second: int = 0,
    ) -> None:
        parts = re.fullmatch(r"(/ip4/127\.0\.0\.1/tcp/|http://127\.0\.0\.1:)(\d+)(.*)", address)
        assert parts
        self._port = int(parts[2])
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"{parts[1]}{self._listener.getsockname()[1]}{parts[3]}"
        self.data_bytes = 0
        self.other_bytes = 0
        self._left = limit
        self._push = push
        self._once = once
        self._bytes_per_second = bytes_per_second
        self._holding = threading.Event()
        self._released = threading.Event()
        # Clients and servers, in turn.
        self._sockets: list[socket.socket] = []
        self._muted: set[socket.socket] = set()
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

    def until_holding(self, seconds: float | None = PATIENCE_SECONDS) -> None:
        assert self._holding.wait(seconds)

    def release(self) -> None:
        self._released.set()

    def cut(self) -> None:
        for one in self._sockets:
            with suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)

    def mute(self, server: bool) -> None:
        """From now on, what that end says on the open connections is lost."""
        self._muted.update(self._sockets[int(server) :: 2])

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                try:
                    server = socket.create_connection(("127.0.0.1", self._port))
                except OSError:
                    client.close()
                    continue
                self._sockets += [client, server]
                for arguments in ((client, server, self._push), (server, client, not self._push)):
                    threading.Thread(target=self._carry, args=arguments, daemon=True).start()

    def _carry(self, source: socket.socket, sink: socket.socket, is_data: bool) -> None:
        with suppress(OSError):
            while data := source.recv(PACED_BYTES if self._bytes_per_second else 1 << 20):
                if source in self._muted:
                    continue
                if is_data:
                    self._carry_data(data, sink)
                else:
                    self.other_bytes += len(data)
                    sink.sendall(data)
        with suppress(OSError):
            if source not in self._muted:
                sink.shutdown(socket.SHUT_RDWR)

    def _carry_data(self, data: bytes, sink: socket.socket) -> None:
        if self._bytes_per_second:
            time.sleep(len(data) / self._bytes_per_second)
        self.data_bytes += len(data)
        if not self._released.is_set():
            passed, data = data[: self._left], data[self._left :]
            sink.sendall(passed)
            self._left -= len(passed)
            if self._left == 0:
                if self._once:
                    self._left = NO_LIMIT
                    self._muted.add(sink)
                self._holding.set()
                self._released.wait()
        sink.sendall(data)


def cut_once(address: str, limit: int) -> None:
    def cut_at_limit() -> None:
        proxy.until_holding(None)
        print("--- The link is cut. ---", file=sys.stderr)
        proxy.cut()

    with Proxy(address, limit, once=True) as proxy:
        print(proxy.address, flush=True)
        threading.Thread(target=cut_at_limit, daemon=True).start()
        sys.stdin.read()


if __name__ == "__main__":
    cut_once(sys.argv[1], int(sys.argv[2]))
