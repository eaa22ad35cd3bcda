"""What `progress=True` shows."""

import sys
import time

from ._native import format_size
from ._values import Progress

_BAR_WIDTH = 20


class ProgressBar:
    """Redraws one line on a terminal or in a notebook. A log gets a line now and then."""

    def __init__(self) -> None:
        self._redraws = sys.stderr is not None and (
            sys.stderr.isatty() or "ipykernel" in sys.modules
        )
        self._interval = 0.1 if self._redraws else 5
        self._started = time.monotonic()
        self._due = self._started + self._interval
        self._latest: Progress | None = None
        self._width = 0

    def __call__(self, progress: Progress) -> None:
        self._latest = progress
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + self._interval
            self._show(progress, f"{progress.phase} ", is_last=False)

    def finish(self) -> None:
        if self._latest:
            self._show(self._latest, "", is_last=True)

    def _show(self, progress: Progress, line: str, is_last: bool) -> None:
        done = format_size(progress.bytes)
        if progress.total_bytes:
            fraction = min(progress.bytes / progress.total_bytes, 1)
            bar = "=" * int(fraction * _BAR_WIDTH)
            line += f"[{bar:{_BAR_WIDTH}}] {int(fraction * 100)}% "
            done += f" of {format_size(progress.total_bytes)}"
        line += done
        if progress.wire_bytes:
            rate = progress.wire_bytes / (time.monotonic() - self._started)
            line += f", {format_size(int(rate))}/s"
        if self._redraws:
            line, self._width = f"\r{line:{self._width}}", len(line)
        if sys.stderr is not None:
            print(
                line, end="\n" if is_last or not self._redraws else "", file=sys.stderr, flush=True
            )
