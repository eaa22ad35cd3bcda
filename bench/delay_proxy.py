"""A long link on loopback: each direction has a delay, a rate, and a bounded queue."""

import queue
import socket
import threading
import time
from contextlib import suppress
from typing import Self

READ_BYTES = 256 << 10


class DelayProxy:
    def __init__(self, port: int, round_trip_seconds: float, bytes_per_second: float) -> None:
        self._target = ("127.0.0.1", port)
        self._delay = round_trip_seconds / 2
        self._rate = bytes_per_second
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        # In both directions.
        self.carried_bytes = 0
        self._counting = threading.Lock()
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                threading.Thread(target=self._relay, args=(near,), daemon=True).start()

    def _relay(self, near: socket.socket) -> None:
        # TCP's own handshake.
        time.sleep(2 * self._delay)
        with near, socket.create_connection(self._target) as far:
            back = threading.Thread(target=self._carry, args=(far, near), daemon=True)
            back.start()
            self._carry(near, far)
            back.join()

    def _carry(self, source: socket.socket, sink: socket.socket) -> None:
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        in_flight: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()
        delivering = threading.Thread(target=self._deliver, args=(in_flight, sink), daemon=True)
        delivering.start()
        idle_at = 0.0
        with suppress(OSError):
            while data := source.recv(READ_BYTES):
                with self._counting:
                    self.carried_bytes += len(data)
                idle_at = max(idle_at, time.monotonic()) + len(data) / self._rate
                in_flight.put((idle_at + self._delay, data))
                # The link's queue holds as much as is on the wire.
                time.sleep(max(0, idle_at - self._delay - time.monotonic()))
        in_flight.put((max(idle_at, time.monotonic()) + self._delay, b""))
        delivering.join()

    @staticmethod
    def _deliver(in_flight: queue.SimpleQueue[tuple[float, bytes]], sink: socket.socket) -> None:
        with suppress(OSError):
            for due, data in iter(in_flight.get, None):
                time.sleep(max(0, due - time.monotonic()))
                if not data:
                    return sink.shutdown(socket.SHUT_WR)
                sink.sendall(data)
