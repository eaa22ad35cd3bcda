"""Runs a command in a network namespace with no way out."""

import os
from pathlib import Path

from harness.programs import ROOT, Finished, Word, run

UNSHARE = ["unshare", "-rmnp", "--fork", "--kill-child", "--mount-proc"]
# What runs inside has deadlines of its own.
RUN_SECONDS = 3600
SET_UP = """
ip link set lo up
ip route add local 11.0.0.0/8 dev lo
echo 'nameserver 127.0.0.1' >"$0/resolv.conf"
mount --bind "$0/resolv.conf" /etc/resolv.conf
exec "$@"
"""


def run_isolated(folder: Path, *words: Word, expect: int | None = 0) -> Finished:
    """The command has loopback, all of 11.0.0.0/8, and no DNS."""
    return run(
        *(*UNSHARE, "bash", "-euc", SET_UP, folder, *words),
        cwd=ROOT,
        env=os.environ | {"DAGFERRY_ISOLATED": "1"},
        expect=expect,
        seconds=RUN_SECONDS,
    )
