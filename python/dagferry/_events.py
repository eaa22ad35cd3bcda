"""A node's events, as an iterator."""

from typing import Self

from . import _native
from ._calls import TICK_SECONDS, call, check_process, under_way
from ._session import Session
from ._values import Event


class Events:
    """Gives events to `for` or `async for`, until it or its node is closed.

    A slow reader never slows a transfer. It loses events instead, but none that ends a transfer.
    """

    def __init__(self, session: Session, peer: str | None, blocks: bool) -> None:
        self._session = session
        self._subscription: _native.Subscription | None = call(
            session.native.subscribe, peer=peer, blocks=blocks
        )

    def close(self) -> None:
        self._subscription = None

    def _poll(self, waits: bool) -> Event | None:
        check_process(self._session.pid, "the subscription")
        was_closed = self._session.is_closed
        with under_way():
            subscription = self._subscription
            event = subscription.next(waits and not was_closed) if subscription else None
        if event is None and was_closed:
            self.close()
        return event

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        while self._subscription:
            if event := self._poll(waits=True):
                return event
        raise StopIteration

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        import asyncio

        # A wait on another thread would lose its event to a cancellation.
        delay = 0.0
        while self._subscription:
            await asyncio.sleep(delay)
            if event := self._poll(waits=False):
                return event
            delay = TICK_SECONDS
        raise StopAsyncIteration

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
