"""Runs dagferry and the Go peer as a user would, on loopback only."""

import json
import os
import queue
import re
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

ROOT = Path(__file__).resolve().parents[2]
BINARIES = Path(os.environ.get("DAGFERRY_BUILD", ROOT / "build/release")) / "bin"
DAGFERRY = BINARIES / "dagferry"
LOOPBACK = "/ip4/127.0.0.1/tcp/0"
LOOPBACK_QUIC = "/ip4/127.0.0.1/udp/0/quic-v1"
ADMIN = ("--admin", "127.0.0.1:0")
GATEWAY = ("--gateway", "127.0.0.1:0")
WHOLE_DAG = '{"R":{":>":{"a":{">":{"@":{}}}},"l":{"none":{}}}}'
# Only a hang takes this long.
PATIENCE_SECONDS = 300

Word = str | Path | int
Line = dict[str, Any]
T = TypeVar("T")

os.environ["DAGFERRY_NETWORK"] = "none"
# After a script's `&`, SIGINT is ignored. Children would inherit that, but they inherit no handler.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, lambda *_: None)


def release_folder() -> Path:
    """Where scripts/compare-release has unpacked and built release 0.1.0."""
    return Path(os.environ.get("DAGFERRY_RELEASE", ROOT / "build/0.1.0"))


def release_program() -> Path:
    return release_folder() / "build/release/bin/dagferry"


def offline(options: dict[str, Any]) -> dict[str, Any]:
    """A child that gets an environment of its own must not reach the network either."""
    return options | {"env": {"DAGFERRY_NETWORK": "none", **options.get("env", os.environ)}}


def until(ask: Callable[[], T], wanted: Callable[[T], object] = bool, pause: float = 0.05) -> T:
    """Asks again and again, until the answer is as wanted."""
    give_up_at = time.monotonic() + PATIENCE_SECONDS
    while not wanted(answer := ask()):
        assert time.monotonic() < give_up_at, answer
        time.sleep(pause)
    return answer


@dataclass
class Finished:
    code: int
    stdout: bytes
    stderr: str

    @property
    def text(self) -> str:
        return self.stdout.decode().strip()

    @property
    def lines(self) -> list[Line]:
        return [json.loads(line) for line in self.stdout.splitlines()]

    @property
    def done(self) -> Line:
        return self.lines[-1]


def run(
    *words: Word, expect: int | None = 0, seconds: int = PATIENCE_SECONDS, **options: Any
) -> Finished:
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    child = subprocess.run(
        [str(word) for word in words], capture_output=True, timeout=seconds, **offline(options)
    )
    finished = Finished(child.returncode, child.stdout, child.stderr.decode())
    if expect is not None and finished.code != expect:
        said = finished.stderr or finished.stdout[-4000:].decode(errors="replace")
        raise AssertionError(f"{words} gave {finished.code}, not {expect}: {said}")
    return finished


class Background:
    """A child whose standard output is JSON lines."""

    def __init__(self, words: Sequence[Word], **options: Any) -> None:
        self.process = subprocess.Popen(
            [str(word) for word in words],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            **offline(options),
        )
        self.ready: Line = {}
        self._lines: queue.Queue[bytes] = queue.Queue()
        self._seen: set[object] = set()
        self._stderr = b""
        self._stderr_grew = threading.Condition()
        # A grandchild that keeps a pipe open must not hold up our exit.
        jobs = (self._read, self._read_errors)
        self._readers = [threading.Thread(target=job, daemon=True) for job in jobs]
        for reader in self._readers:
            reader.start()

    def _read(self) -> None:
        for line in self.process.stdout or ():
            self._lines.put(line)
        self._lines.put(b"")

    def _read_errors(self) -> None:
        for line in self.process.stderr or ():
            with self._stderr_grew:
                self._stderr += line
                self._stderr_grew.notify_all()

    @property
    def logged(self) -> str:
        return self._stderr.decode()

    def until_logged(self, pattern: str) -> None:
        with self._stderr_grew:
            found = self._stderr_grew.wait_for(
                lambda: re.search(pattern, self._stderr.decode()), PATIENCE_SECONDS
            )
        assert found, self._stderr.decode()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def expect(self, event: str, wanted: Callable[[Line], bool] = lambda _: True) -> Line:
        """The next line of this event, passing over others."""
        while text := self._next_line(event):
            line: Line = json.loads(text)
            self._seen.add(line.get("event"))
            if line.get("event") == event and wanted(line):
                return line
        raise AssertionError(f"ended before '{event}': {self._stderr.decode()}")

    def _next_line(self, event: str) -> bytes:
        try:
            return self._lines.get(timeout=PATIENCE_SECONDS)
        except queue.Empty:
            raise TimeoutError(f"fell silent before '{event}': {self.logged}") from None

    def expect_ever(self, event: str) -> None:
        """For events that come in any order."""
        if event not in self._seen:
            self.expect(event)

    def until_ready(self) -> Self:
        self.ready = self.expect("ready")
        return self

    @property
    def address(self) -> str:
        return str(self.ready["addresses"][0])

    @property
    def root(self) -> str:
        return str(self.ready["roots"][0]["cid"])

    def tell(self, command: str) -> None:
        assert self.process.stdin
        self.process.stdin.write(f"{command}\n".encode())
        self.process.stdin.flush()

    def status(self, field: str) -> int:
        """A number from /proc/PID/status or /proc/PID/io."""
        for name in ("status", "io"):
            for row in Path(f"/proc/{self.process.pid}/{name}").read_text().splitlines():
                if row.startswith(f"{field}:"):
                    return int(row.split()[1])
        raise KeyError(field)

    def memory(self) -> bytes:
        """All that the process can write to."""
        parts = []
        with open(f"/proc/{self.process.pid}/mem", "rb", buffering=0) as memory:
            for row in Path(f"/proc/{self.process.pid}/maps").read_text().splitlines():
                span, permissions = row.split()[:2]
                start, end = (int(address, 16) for address in span.split("-"))
                with suppress(OSError):
                    if permissions.startswith("rw"):
                        parts.append(os.pread(memory.fileno(), end - start, start))
        return b"".join(parts)

    def wait(self) -> Finished:
        code = self.process.wait(PATIENCE_SECONDS)
        for reader in self._readers:
            reader.join(PATIENCE_SECONDS)
        return Finished(code, b"", self._stderr.decode())

    def stop(self, number: int = signal.SIGINT) -> Finished:
        self.process.send_signal(number)
        return self.wait()


@dataclass
class Repo:
    """dagferry with one repo. What it starts is killed when `cleanup` closes."""

    path: Path
    cleanup: ExitStack
    program: Path = DAGFERRY

    def words(self, *words: Word) -> list[Word]:
        return [self.program, "--repo", self.path, *words]

    def run(self, *words: Word, **options: Any) -> Finished:
        return run(*self.words(*words), **options)

    def start(self, *words: Word, **options: Any) -> Background:
        return self.cleanup.enter_context(Background(self.words("--json", *words), **options))

    def serve(self, *words: Word, listen: str = LOOPBACK, **options: Any) -> Background:
        return self.start("serve", "--listen", listen, *words, **options).until_ready()

    def get(self, target: str, source: str, *words: Word, **options: Any) -> Line:
        return self.run("get", target, "--from", source, "--json", *words, **options).done

    def push(self, source: Word, address: str, *words: Word, **options: Any) -> Line:
        return self.run("push", source, "--to", address, "--json", *words, **options).done

    def transfers(self, *filters: Word) -> list[Line]:
        return self.run("transfers", "list", "--json", *filters).lines

    def until_transfer(self, wanted: Callable[[Line], object]) -> Line:
        """Waits until the latest transfer is as wanted."""
        return until(self.transfers, lambda listed: listed and wanted(listed[-1]), pause=0)[-1]

    def disk_bytes(self) -> int:
        """Without the reserve, which holds no data and has a fixed size."""
        paths = (path for path in self.path.rglob("*") if path.name != "reserve")
        return sum(path.stat().st_blocks * 512 for path in paths)


@dataclass
class GoPeer:
    program: Path
    cleanup: ExitStack

    def start(self, *words: Word) -> Background:
        return self.cleanup.enter_context(Background([self.program, *words])).until_ready()

    def fetch(self, source: str, root: str, *flags: Word, selector: str = WHOLE_DAG) -> Line:
        return run(self.program, "fetch", *flags, source, root, selector).done


def assert_same_tree(a: Path, b: Path) -> None:
    run("diff", "-rq", "--no-dereference", a, b)
