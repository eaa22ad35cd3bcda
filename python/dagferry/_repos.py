"""The repos that the package makes when the user names none, and their removal.

A repo's users share a lock on its folder. Whoever can get that lock alone may remove the repo, so
any process can clear up after one that was killed.
"""

import fcntl
import functools
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ._values import Error

_TEMPORARY_PREFIX = "dagferry-python-"
# How long the record of a single file that has not arrived yet is kept.
_UNFINISHED_SECONDS = 30 * 24 * 3600
_WORTH_RESUMING_BYTES = 1 << 20


class Repo:
    """A folder that is in use. `tidy` gets it once it no longer is."""

    def __init__(self, make: Callable[[], Path], tidy: Callable[[Path], None]) -> None:
        self._tidy = tidy
        while True:
            self.path = make()
            # Another process may remove it before it is locked.
            with suppress(FileNotFoundError):
                self._lock = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
                # Some network file systems cannot lock a folder. Nobody then removes it either.
                with suppress(OSError):
                    fcntl.flock(self._lock, fcntl.LOCK_SH)
                if os.fstat(self._lock).st_nlink > 0:
                    return
                os.close(self._lock)

    def release(self) -> None:
        # Closing is not enough, because a forked child shares the lock.
        with suppress(OSError):
            fcntl.flock(self._lock, fcntl.LOCK_UN)
        os.close(self._lock)
        _tidy_if_unused(self.path, self._tidy)


def _tidy_if_unused(folder: Path, tidy: Callable[[Path], None]) -> None:
    with suppress(OSError):
        lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            status = os.fstat(lock)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if status.st_uid == os.geteuid() and os.path.samestat(status, folder.stat()):
                tidy(folder)
            fcntl.flock(lock, fcntl.LOCK_UN)
        finally:
            os.close(lock)


@contextmanager
def _making(advice: str) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError) as error:
        raise Error("io", f"cannot make a repo: {error}; {advice}") from error


def remove_abandoned() -> None:
    """Temporary repos whose processes have gone."""
    with suppress(OSError):
        for folder in Path(tempfile.gettempdir()).glob(f"{_TEMPORARY_PREFIX}*"):
            _tidy_if_unused(folder, shutil.rmtree)


def temporary() -> Repo:
    remove_abandoned()
    with _making("set TMPDIR"):
        return Repo(lambda: Path(tempfile.mkdtemp(prefix=_TEMPORARY_PREFIX)), shutil.rmtree)


class DestinationRepo(Repo):
    """Remembers what was written to one path, so that any process can resume or update it."""

    def __init__(self, destination: str) -> None:
        place = os.path.realpath(destination)

        def make() -> Path:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            return folder

        with _making("set XDG_STATE_HOME, or use dagferry.Node"):
            state = os.environ.get("XDG_STATE_HOME", "")
            home = Path(state) if os.path.isabs(state) else Path.home() / ".local/state"
            name = hashlib.sha256(os.fsencode(place)).hexdigest()[:32]
            folder = home / "dagferry/destinations" / name
            _remove_orphans(folder.parent)
            super().__init__(make, _tidy_destination)
            with suppress(FileExistsError):
                (folder / "destination").symlink_to(place)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A single file has its name only once it is whole, and its record must last until then."""
        unfinished = self.path / "unfinished"
        was_begun = unfinished.exists()
        with _making("free some space"):
            unfinished.touch()
        try:
            yield
        except Error as error:
            if not was_begun and error.outcome and error.outcome.bytes < _WORTH_RESUMING_BYTES:
                unfinished.unlink(missing_ok=True)
            raise
        unfinished.unlink(missing_ok=True)


def _tidy_destination(folder: Path) -> None:
    unfinished = folder / "unfinished"
    if (folder / "destination").exists():
        unfinished.unlink(missing_ok=True)
    elif not unfinished.exists() or time.time() - unfinished.stat().st_mtime > _UNFINISHED_SECONDS:
        shutil.rmtree(folder)
    # They only set space aside while the repo is open, and are most of its size.
    for name in ("reserve", "spare"):
        (folder / name).unlink(missing_ok=True)


@functools.cache
def _remove_orphans(parent: Path) -> None:
    """Once in each process."""
    for folder in parent.glob("*"):
        if not os.path.exists(folder / "destination"):
            _tidy_if_unused(folder, _tidy_destination)
