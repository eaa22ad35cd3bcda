"""One open repo, and what becomes of it at a fork and at the interpreter's exit."""

import atexit
import itertools
import os
import weakref

from . import _native, _repos
from ._calls import call, end_calls, under_way
from ._values import Error

# For what a native session keeps.
keys = itertools.count()

_sessions: "weakref.WeakSet[Session]" = weakref.WeakSet()
# SQLite's memory says that these are open in this process, so they cannot be opened again.
_inherited_repos: set[str] = set()


class Session:
    """It is closed when it is no longer referred to, at the latest."""

    def __init__(self, repo: str | _repos.Repo, **options: object) -> None:
        self.native = _native.Session()
        self.pid = os.getpid()
        self.is_closed = False
        # The roots and names that were added to it.
        self.added: set[str] = set()
        managed = None if isinstance(repo, str) else repo
        self.path = os.path.realpath(repo if isinstance(repo, str) else repo.path)
        self._release = weakref.finalize(self, _release, self.native, self.pid, managed)
        self._release.atexit = False
        _sessions.add(self)
        try:
            if self.path in _inherited_repos:
                message = f"the repo {self.path!r} was open when this process was forked"
                raise Error("repo_in_use", message)
            call(self.native.open, repo=self.path, progress=False, **options)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        with under_way(may_stop=False):
            # A second caller waits here for the first.
            self.native.close()
            self.is_closed = True
            # Python calls no finalizer once it has begun to exit.
            if detached := self._release.detach():
                _release(*detached[2])


def _release(native: _native.Session, pid: int, repo: _repos.Repo | None) -> None:
    native.close()
    if repo and pid == os.getpid():
        repo.release()


def _after_fork() -> None:
    _inherited_repos.update(one.path for one in _sessions if not one.is_closed)
    _sessions.clear()


def _close_all() -> None:
    for session in list(_sessions):
        session.close()
    # The workers of multiprocessing leave without closing theirs.
    _repos.remove_abandoned()


os.register_at_fork(after_in_child=_after_fork)
atexit.register(end_calls, _close_all)
