"""Transfers in the background."""

import functools
import math
import threading
import time
from collections.abc import Callable
from typing import ParamSpec, Self

from ._calls import TICK_SECONDS, Job, awaitable, call, check_process, check_stop
from ._values import Outcome, Progress

P = ParamSpec("P")


class Transfer:
    """A fetch or a push that runs in the background. Its error is raised by `wait`.

    Ctrl-C or an asyncio cancellation during any of its methods cancels it. At the end of a `with`
    block it is awaited, or is cancelled if the block has raised.
    """

    def __init__(self, job: Job[Outcome]) -> None:
        self._job = job

    @property
    def id(self) -> str | None:
        """As in its events. None until it has got past hashing or resolving a name."""
        return self._job.transfer.id() if self._job.transfer else None

    @property
    def progress(self) -> Progress:
        check_process(self._job.pid, "the transfer")
        return self._job.transfer.progress() if self._job.transfer else self._job.progress

    @property
    def done(self) -> bool:
        """Whether it has ended, in whatever way."""
        return self._job.future.done()

    def pause(self) -> None:
        """Returns once nothing more can arrive, and all that has is saved. It has no deadline."""
        self._wait_until(lambda: self.done or self._job.transfer is not None)
        if self._job.transfer and not self.done:
            call(self._job.transfer.pause)

    def resume(self) -> None:
        """Goes on after a pause."""
        check_process(self._job.pid, "the transfer")
        if self._job.transfer:
            self._job.transfer.resume()

    def cancel(self) -> None:
        """Tells the peer, and returns once it has ended. What was verified is kept."""
        check_process(self._job.pid, "the transfer")
        if self._job.transfer:
            self._job.transfer.cancel()
        self._job.is_cancelled = True
        if self._job.thread is not threading.current_thread():
            self._job.future.exception()

    def wait(self, timeout: float | None = None) -> Outcome:
        """Returns or raises as `get` would. After `timeout` seconds it raises TimeoutError, and
        the transfer goes on."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        self._wait_until(lambda: self.done or time.monotonic() >= deadline)
        if not self.done:
            raise TimeoutError(f"the transfer has not ended after {timeout} s")
        return self._job.future.result()

    pause_async = awaitable(pause)
    cancel_async = awaitable(cancel)
    wait_async = awaitable(wait)

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        check_process(self._job.pid, "the transfer")
        try:
            while not condition():
                check_stop()
                self._job.ended.wait(TICK_SECONDS)
        except BaseException:
            self.cancel()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None and not self._job.is_cancelled:
            self.wait()
        else:
            self.cancel()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        await awaitable(self.__exit__)(kind)


def in_background(function: Callable[P, Outcome]) -> Callable[P, Transfer]:
    @functools.wraps(function)
    def start(*arguments: P.args, **options: P.kwargs) -> Transfer:
        return Transfer(Job(lambda: function(*arguments, **options)))

    start.__name__ = start.__qualname__ = f"start_{function.__name__}"
    start.__doc__ = f"Runs `{function.__name__}` in the background, and returns at once."
    return start
