"""HTTP on loopback: a plain client, and a gateway that misbehaves as a test tells it to."""

import ssl
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from harness.programs import PATIENCE_SECONDS

CAR_TYPE = "application/vnd.ipld.car"
RAW_TYPE = "application/vnd.ipld.raw"


@dataclass
class Reply:
    status: int
    body: bytes = b""
    # Their names are in lower case.
    headers: dict[str, str] = field(default_factory=dict)


def ask(gateway: str, path: str, method: str = "GET", **headers: str) -> Reply:
    assert urlsplit(gateway).hostname == "127.0.0.1"
    with closing(HTTPConnection(urlsplit(gateway).netloc, timeout=PATIENCE_SECONDS)) as connection:
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request(method, path, headers=named)
        response = connection.getresponse()
        heard = {name.lower(): value for name, value in response.getheaders()}
        return Reply(response.status, response.read(), heard)


class MockGateway:
    """Answers each path with `answer`. With `pem`, a key and its certificate, it speaks HTTPS."""

    def __init__(
        self, answer: Callable[[str], Reply], pem: Path | None = None, host: str = "127.0.0.1"
    ) -> None:
        self.paths: list[str] = []
        self.authorizations: set[str | None] = set()
        mock = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def handle(self) -> None:
                with suppress(OSError):
                    super().handle()

            def do_GET(self) -> None:
                mock.paths.append(self.path)
                mock.authorizations.add(self.headers["Authorization"])
                reply = answer(self.path)
                self.send_response(reply.status)
                for name, value in reply.headers.items():
                    if name not in ("transfer-encoding", "content-length", "connection"):
                        self.send_header(name, value)
                self.send_header("Content-Length", str(len(reply.body)))
                self.end_headers()
                self.wfile.write(reply.body)

            def log_message(self, *_: object) -> None:
                pass

        self._server = ThreadingHTTPServer((host, 0), Handler, bind_and_activate=False)
        self._server.request_queue_size = 64
        self._server.server_bind()
        self._server.server_activate()
        if pem:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(pem)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if pem else 'http'}://{host}:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
