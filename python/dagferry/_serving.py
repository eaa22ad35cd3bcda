"""What `serve` returns."""

import os
import threading
from typing import Self

from . import _native
from ._calls import TICK_SECONDS, Job, awaitable, call, check_process, check_stop, log
from ._events import Events
from ._session import Session, keys
from ._values import Error, OnProgress


class Serving:
    """An offer that lasts until it or its node is closed, or the interpreter exits.

    `roots` has the CIDs of the paths, in their order. `addresses` are what peers give as `sources`
    or push to, with the likeliest to be reachable first.
    """

    def __init__(self, session: Session, progress: OnProgress, **options: object) -> None:
        self._session = session
        self._key = next(keys)
        self._closed = threading.Event()
        try:
            served = call(session.native.serve, self._key, progress=progress, **options)
            self.roots, self.addresses, news = served
            # A caller that was cancelled just now would never get it.
            check_stop()
            Job(lambda: self._log_until_closed(news))
        except BaseException:
            self.close()
            raise

    @property
    def root(self) -> str:
        """The CID of the only path."""
        if len(self.roots) != 1:
            raise Error("invalid_argument", f"there are {len(self.roots)} roots, so use `roots`")
        return self.roots[0]

    def events(self, *, peer: str | None = None, blocks: bool = False) -> Events:
        """As `Node.events`, for the node that serves."""
        return Events(self._session, peer, blocks)

    def wait(self) -> None:
        """Blocks until it is closed by another thread, or until Ctrl-C."""
        check_process(self._session.pid, "the offer")
        while not self._wait_for_end():
            check_stop()

    def close(self) -> None:
        """Withdraws the offer. In a forked child it does nothing."""
        if self._session.pid == os.getpid():
            self._session.native.drop(self._key)
            self._closed.set()

    wait_async = awaitable(wait)
    close_async = awaitable(close)

    def _wait_for_end(self) -> bool:
        return self._closed.wait(TICK_SECONDS) or self._session.is_closed

    def _log_until_closed(self, news: _native.ServingNews) -> None:
        has_ended = False
        while not has_ended:
            has_ended = self._wait_for_end()
            check_stop()
            trouble, progress = news.take()
            for notice in trouble:
                log.warning("%s", notice)
            for notice in progress:
                log.info("%s", notice)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close_async()
