"""What the rows share: a scratch folder, repos, and ways to measure a command and a daemon."""

import itertools
import mmap
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.dags import MEBIBYTE
from harness.programs import BINARIES, DAGFERRY, GoPeer, Repo, Word, assert_same_tree, run

GIBIBYTE = 1024 * MEBIBYTE
STOPWATCH = BINARIES / "stopwatch"
PATIENCE_SECONDS = 1800


@dataclass
class Usage:
    cpu_seconds: float = 0
    # Zero if it is not known.
    peak_mebibytes: float = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.cpu_seconds + other.cpu_seconds, self.peak_mebibytes + other.peak_mebibytes
        )

    @staticmethod
    def from_stopwatch(output: str) -> "Usage":
        cpu_seconds, kibibytes = map(float, output.split()[-2:])
        return Usage(cpu_seconds, kibibytes / 1024)


@dataclass
class Sample:
    seconds: float
    # Both ends, where they are one program.
    receiver: Usage | None = None
    sender: Usage | None = None
    output: bytes = field(default=b"", repr=False)


Contender = Callable[[], Sample]
Samples = dict[str, list[Sample]]


def usage_so_far(process: subprocess.Popen[bytes]) -> Usage:
    folder = Path(f"/proc/{process.pid}")
    fields = (folder / "stat").read_text().rpartition(")")[2].split()
    kibibytes = int((folder / "status").read_text().split("VmHWM:")[1].split()[0])
    return Usage((int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK"), kibibytes / 1024)


@contextmanager
def watching(process: subprocess.Popen[bytes]) -> Iterator[Usage]:
    """Fills in what a daemon used in the meantime."""
    # The peak starts again from what is resident now.
    Path(f"/proc/{process.pid}/clear_refs").write_text("5")
    usage, before = Usage(), usage_so_far(process)
    yield usage
    after = usage_so_far(process)
    usage.cpu_seconds = after.cpu_seconds - before.cpu_seconds
    usage.peak_mebibytes = after.peak_mebibytes


@dataclass
class Setting:
    runs: int
    tmpfs: Path
    disk: Path
    # Without the other programs.
    alone: bool

    def program(self, variable: str) -> Path | None:
        return None if self.alone or variable not in os.environ else Path(os.environ[variable])


class Bench:
    """One row's scratch folder and processes."""

    def __init__(self, setting: Setting, on_disk: bool, cleanup: ExitStack) -> None:
        self.setting = setting
        self.runs = setting.runs
        self.on_disk = on_disk
        # A virtual machine's host takes back memory that lies free, and its first use is then
        # several times as slow. So this much is used just before each run.
        self.fresh_bytes = 3 * GIBIBYTE // 2
        self.cleanup = cleanup
        parent = setting.disk if on_disk else setting.tmpfs
        self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=parent)))
        # Emptied after each run.
        self.scratch = self.folder / "scratch"
        self.scratch.mkdir()
        self.out = self.scratch / "out"
        self._numbers = itertools.count()
        go = setting.program("DAGFERRY_GO_PEER")
        self.go = GoPeer(go, cleanup) if go else None
        self.kubo = setting.program("DAGFERRY_KUBO")

    def repo(self, program: Path = DAGFERRY) -> Repo:
        return Repo(self.folder / f"repo{next(self._numbers)}", self.cleanup, program)

    def new_repo(self, program: Path = DAGFERRY) -> Repo:
        """For one run."""
        return Repo(self.scratch / "repo", self.cleanup, program)

    def prepare(self) -> None:
        """Comes just before the clock starts."""
        self._sync()
        if self.fresh_bytes:
            mmap.mmap(-1, self.fresh_bytes, mmap.MAP_SHARED | mmap.MAP_POPULATE).close()

    def measure(self, *words: Word, **options: Any) -> Sample:
        self.prepare()
        return self.time(*words, **options)

    def time(self, *words: Word, **options: Any) -> Sample:
        """On a disk, the time runs until all that was written is on it."""
        finished = run(STOPWATCH, *words, seconds=PATIENCE_SECONDS, **options)
        seconds = float(finished.stderr.split()[-3]) + self._sync()
        return Sample(seconds, Usage.from_stopwatch(finished.stderr), output=finished.stdout)

    def fetched(
        self, expected: Path, sender: subprocess.Popen[bytes], *words: Word, **options: Any
    ) -> Sample:
        with watching(sender) as usage:
            sample = self.measure(*words, **options)
        sample.sender = usage
        assert_same_tree(expected, self.out)
        return sample

    def in_turn(
        self,
        contenders: Mapping[str, Contender],
        warm_up: bool = False,
        before_round: Callable[[], None] = lambda: None,
    ) -> Samples:
        """Alternates, so that a slow spell hits all alike."""
        samples: Samples = {name: [] for name in contenders}
        for _ in range(self.runs + warm_up):
            before_round()
            for name, contender in contenders.items():
                samples[name].append(contender())
                self.empty_scratch()
        return {name: runs[warm_up:] for name, runs in samples.items()}

    def empty_scratch(self) -> None:
        run("rm", "-r", self.scratch, seconds=PATIENCE_SECONDS)
        self.scratch.mkdir()

    def _sync(self) -> float:
        """Returns the seconds that it took."""
        if not self.on_disk:
            return 0
        start = time.perf_counter()
        run("sync", "-f", self.folder)
        return time.perf_counter() - start
