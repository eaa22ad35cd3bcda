"""Measures dagferry beside its yardsticks, in one run. Every output is checked."""

import argparse
import os
import sys
from contextlib import ExitStack
from pathlib import Path

from rig import Bench
from service_rows import journal, rate, stats
from transfer_rows import memory, one_file, repeats, resume

ROWS = (one_file, memory, repeats, resume, stats, journal, rate)


def main() -> None:
    rows = {row.__name__: row for row in ROWS}
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(rows)} [all]")
    parser.add_argument("--folder", type=Path, default="/dev/shm", help="needs 5 GiB [/dev/shm]")
    parser.add_argument("--runs", type=int, default=5, help="for each median [5]")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(rows):
        parser.error(f"there is no row {unknown.pop()}")
    if "DAGFERRY_GO_PEER" not in os.environ:
        print("go-graphsync is left out: there is no Go peer", file=sys.stderr)
    for name in arguments.rows or rows:
        print(rows[name].__doc__, flush=True)
        with ExitStack() as cleanup:
            rows[name](Bench(arguments.folder, arguments.runs, cleanup))


if __name__ == "__main__":
    main()
