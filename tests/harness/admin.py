"""A client of the admin API that holds every answer to docs/openapi.yaml."""

import json
import re
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from email.message import Message
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml
from jsonschema import Draft202012Validator

from harness.programs import PATIENCE_SECONDS, ROOT, Background, Line, until

DESCRIPTION = ROOT / "docs/openapi.yaml"
SPEC = yaml.safe_load(DESCRIPTION.read_text())


def closed(schema: Any) -> Any:
    """Later releases may add fields, but this one must describe all that it has."""
    if not isinstance(schema, dict):
        return schema
    copy = {key: closed(value) for key, value in schema.items()}
    return {"additionalProperties": False, **copy} if "properties" in copy else copy


CLOSED_SPEC = closed(SPEC)


def check_against(schema: Line, value: object) -> None:
    whole = {**schema, "components": CLOSED_SPEC["components"]}
    Draft202012Validator(whole, format_checker=Draft202012Validator.FORMAT_CHECKER).validate(value)


def check_as(name: str, value: object) -> None:
    check_against({"$ref": f"#/components/schemas/{name}"}, value)


def resolved(part: Line) -> Line:
    if "$ref" not in part:
        return part
    _, _, kind, name = part["$ref"].split("/")
    return dict(CLOSED_SPEC["components"][kind][name])


def operation_for(method: str, path: str) -> Line:
    for pattern, item in CLOSED_SPEC["paths"].items():
        if method.lower() in item and re.fullmatch(re.sub(r"{\w+}", "[^/]+", pattern), path):
            return dict(item[method.lower()])
    return {"responses": {"default": {"$ref": "#/components/responses/Error"}}}


@dataclass
class Answer:
    status: int
    headers: Message
    text: str

    @property
    def json(self) -> Any:
        return json.loads(self.text)


class Admin:
    """Over the daemon's admin port, or else over a repo's socket."""

    def __init__(self, server: Background | Path) -> None:
        self._server = server
        self.url, self.token = "", ""
        if isinstance(server, Background):
            self.url, self.token = server.ready["admin"]["url"], server.ready["admin"]["token"]
        self.operations_seen: set[str] = set()

    def connect(self) -> HTTPConnection:
        connection = HTTPConnection(urlsplit(self.url).netloc or "repo", timeout=PATIENCE_SECONDS)
        if isinstance(self._server, Path):
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(PATIENCE_SECONDS)
            connection.sock.connect(str(self._server.relative_to(Path.cwd()) / "control.sock"))
        return connection

    def _headers(self, **changes: str | None) -> dict[str, str]:
        headers = {"Authorization": self.token and f"Bearer {self.token}", **changes}
        return {name: value for name, value in headers.items() if value}

    def call(
        self,
        method: str,
        target: str,
        body: object = None,
        expect: int = 200,
        **headers: str | None,
    ) -> Answer:
        """A header that is None is left out."""
        sent = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        with closing(self.connect()) as connection:
            connection.request(method, target, sent, self._headers(**headers))
            response = connection.getresponse()
            answer = Answer(response.status, response.headers, response.read().decode())
        assert answer.status == expect, answer.text

        operation = operation_for(method, urlsplit(target).path)
        responses = operation["responses"]
        described = resolved(responses[str(expect) if expect < 400 else "default"])["content"]
        if schema := described[answer.headers.get_content_type()].get("schema"):
            check_against(schema, answer.json)
        if expect < 400:
            self.operations_seen.add(operation["operationId"])
            if body:
                check_against(
                    operation["requestBody"]["content"]["application/json"]["schema"], body
                )
        return answer

    def get(self, route: str) -> Any:
        return self.call("GET", f"/api/v1/{route}").json

    def post(self, route: str, body: object = None, expect: int = 200) -> Any:
        return self.call("POST", f"/api/v1/{route}", body, expect).json

    def until(self, route: str, wanted: Callable[[Any], object]) -> Any:
        return until(lambda: self.get(route), wanted, pause=0)

    @contextmanager
    def events(self, query: str = "") -> Iterator[Iterator[tuple[str, Line]]]:
        with closing(self.connect()) as connection:
            connection.request("GET", f"/api/v1/events{query}", headers=self._headers())
            response = connection.getresponse()
            assert (response.status, response.headers["Content-Type"]) == (200, "text/event-stream")
            self.operations_seen.add("followEvents")

            def read() -> Iterator[tuple[str, Line]]:
                give_up_at = time.monotonic() + PATIENCE_SECONDS
                while line := response.readline():
                    assert time.monotonic() < give_up_at
                    name = line.decode().removeprefix("event: ").strip()
                    data = json.loads(response.readline().removeprefix(b"data: "))
                    assert response.readline() == b"\n"
                    check_as("Stats" if name == "stats" else "Event", data)
                    yield name, data

            yield read()
