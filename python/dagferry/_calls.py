"""How a call that waits is watched and stopped: on its caller's thread, or as a job."""

import contextvars
import functools
import logging
import os
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any, Generic, ParamSpec, TypeVar

from . import _native
from ._progress_bar import ProgressBar
from ._values import Error, OnProgress, Progress

P = ParamSpec("P")
T = TypeVar("T")

# How soon a wait notices that it should stop.
TICK_SECONDS = 0.05
# The longest that the exit waits for a callback of the user's on another thread.
_EXIT_SECONDS = 5

log = logging.getLogger("dagferry")
_thread = threading.local()
_exiting = threading.Event()
_under_way: set[object] = set()
os.register_at_fork(after_in_child=_under_way.clear)


class Job(Generic[T]):
    """Runs a function on a thread that does not hold up the interpreter's exit."""

    def __init__(self, work: Callable[[], T]) -> None:
        self.future: Future[T] = Future()
        self.ended = threading.Event()
        self.is_cancelled = False
        self.progress = Progress("checking", 0, 0, None, 0)
        self.transfer: _native.Transfer | None = None
        self.pid = os.getpid()
        self.thread = threading.Thread(
            target=contextvars.copy_context().run, args=(self._run, work), daemon=True
        )
        self.thread.start()

    def _run(self, work: Callable[[], T]) -> None:
        _thread.job = self
        try:
            self.future.set_result(work())
        except BaseException as error:
            self.future.set_exception(error)
        self.ended.set()


def _job_of_thread() -> Job[Any] | None:
    return getattr(_thread, "job", None)


def _leave_if_exiting() -> None:
    # SystemExit ends a thread in silence. Printing a traceback now could crash the interpreter.
    if _exiting.is_set() and threading.current_thread().daemon:
        raise SystemExit


def check_stop() -> None:
    """For loops that wait. Raises if this thread should not go on."""
    _leave_if_exiting()
    if (job := _job_of_thread()) and job.is_cancelled:
        raise Error("cancelled", "the call was cancelled")


def check_process(pid: int, what: str) -> None:
    if pid != os.getpid():
        raise Error("invalid_argument", f"{what} belongs to the process that this was forked from")


@contextmanager
def under_way(may_stop: bool = True) -> Iterator[None]:
    """Goes around work that the interpreter's exit must await, such as a native call."""
    token = object()
    try:
        _under_way.add(token)
        if may_stop:
            check_stop()
        yield
    except Error:
        _leave_if_exiting()
        raise
    finally:
        _under_way.discard(token)


def end_calls(close_sessions: Callable[[], None]) -> None:
    """For the interpreter's exit."""
    _exiting.set()
    close_sessions()
    deadline = time.monotonic() + _EXIT_SECONDS
    while _under_way and time.monotonic() < deadline:
        time.sleep(0.001)


def call(
    function: Callable[..., T], *arguments: object, progress: OnProgress = False, **options: object
) -> T:
    """Calls a native function whose first argument is `on_tick`."""
    job = _job_of_thread()
    bar = ProgressBar() if progress and not callable(progress) else None
    report = progress if callable(progress) else bar

    def on_tick(
        news: Progress | None, notices: list[str], started: _native.Transfer | None, ended: bool
    ) -> None:
        if job:
            job.progress = news or job.progress
            job.transfer = started or job.transfer
        if not ended:
            check_stop()
        for notice in notices:
            log.warning("%s", notice)
        if news and report is not None:
            report(news)

    with under_way():
        try:
            return function(on_tick, *arguments, **options)
        finally:
            if bar:
                bar.finish()


def awaitable(function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """The asyncio form of a function. A cancellation takes effect once the work has stopped."""

    @functools.wraps(function)
    async def run(*arguments: P.args, **options: P.kwargs) -> T:
        # It takes long to import, and whoever gets here has it already.
        import asyncio

        loop, ended = asyncio.get_running_loop(), asyncio.Event()

        def wake(_: object) -> None:
            # The loop may have been closed.
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(ended.set)

        job = Job(lambda: function(*arguments, **options))
        job.future.add_done_callback(wake)
        try:
            await ended.wait()
        except asyncio.CancelledError:
            job.is_cancelled = True
            await ended.wait()
            raise
        return job.future.result()

    run.__name__ += "_async"
    run.__qualname__ += "_async"
    run.__doc__ = f"The asyncio form of `{function.__name__}`. Cancelling it stops the work."
    return run
