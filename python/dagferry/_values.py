"""What calls return and raise. native/values.cpp makes these, by the order of their fields."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

StrPath = str | os.PathLike[str]
# One text stands for a list of one.
Texts = str | Iterable[str]

ErrorCode = Literal[
    "invalid_argument",
    "unsupported",
    "corrupt",
    "not_found",
    "exists",
    "unsafe_name",
    "source_changed",
    "disk_full",
    "io",
    "repo_in_use",
    "limit",
    "unreachable",
    "wrong_peer",
    "disconnected",
    "timeout",
    "rejected",
    "busy",
    "peer_failed",
    "protocol",
    "interrupted",
    "cancelled",
    "broken_pipe",
    "unavailable",
]


@dataclass(frozen=True, slots=True)
class Progress:
    """How far a call has got. `phase` is a word like "hashing", "transferring" or "stalled".

    `bytes` counts blocks, so it is a little more than the size of the files. `total_bytes` is None
    while it is unknown. `wire_bytes` is what has crossed the network in this call.
    """

    phase: str
    blocks: int
    bytes: int
    total_bytes: int | None
    wire_bytes: int


# True draws a bar on standard error.
OnProgress = bool | Callable[[Progress], object]


@dataclass(frozen=True, slots=True)
class Entry:
    """One entry of a folder. Only a file has a `size`."""

    name: str
    cid: str
    type: Literal["file", "folder", "symlink", "other", "missing"]
    size: int | None


@dataclass(frozen=True, slots=True)
class Change:
    """One difference between two trees. After a conflict, your own version is at `kept_as`."""

    kind: Literal["added", "changed", "removed", "conflict"]
    path: str
    kept_as: str | None


@dataclass(frozen=True, slots=True)
class Outcome:
    """What a transfer has done.

    `path` is where a fetch has written, and `sequence` is the version that it got of a peer's name.
    `changes` lists what an update did: the first 1,000 of each kind, or all in a dry run. `gaps`
    gives the reason for each path that a partial result lacks, again for the first 1,000.
    """

    root: str
    path: Path | None
    sequence: int | None
    blocks: int
    bytes: int
    wire_bytes: int
    changes: list[Change]
    gaps: dict[str, str]


class Error(Exception):
    """Any failure of dagferry's. `code` is for programs, and the message names the cause.

    `outcome` tells how far a transfer got. What it has verified is kept, so the same call goes on
    from there.

    It is no OSError on purpose. fsspec and Zarr take some of those for an absent file, and would
    turn a failed fetch into wrong data.
    """

    def __init__(self, code: ErrorCode, message: str, outcome: Outcome | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.outcome = outcome

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        return type(self), (self.code, str(self), self.outcome)


@dataclass(frozen=True, slots=True)
class Event:
    """Something that happened to a transfer, or on the wire.

    If `kind` is "transfer_changed", `transfer` and `status` are set, `cid` is the root, and `bytes`
    is how far it has got. In a block's events, those two are the block's. `dropped_before` counts
    the events that were lost just before this one, because they were not read in time.
    """

    kind: str
    peer: str
    transfer: str | None
    status: str | None
    cid: str | None
    bytes: int
    error: Error | None
    dropped_before: int


# The library's advice names the program's flags.
_KEYWORDS = {
    "--accept-push": "accept_push=",
    "--allow-expansion": "allow_expansion=True",
    "--bootstrap": "Node(bootstrap=)",
    "--car": "car=True",
    "--delete": "delete=True",
    "--force": "overwrite=True",
    "--from": "sources=",
    "--listen": "listen=",
    "--min-free": "min_free=",
    "--network public": "Node(network='public')",
    "--router": "Node(routers=)",
    "--update": "update=True",
}


def error_of(code: ErrorCode, message: str, outcome: Outcome | None) -> Error:
    # Quotes hold names and whole commands, which stay as they are.
    pattern = rf"(?<!\w)'[^']*'|({'|'.join(_KEYWORDS)})(?![\w-])"
    return Error(code, re.sub(pattern, lambda one: _KEYWORDS.get(one[1], one[0]), message), outcome)
