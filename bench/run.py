"""Measures dagferry beside its yardsticks, in one run. Every output is checked."""

import argparse
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import churn_row
import race_rows
import scale_rows
import service_rows
import update_rows
import walk_rows
from harness.programs import ROOT
from report import Race, plot
from rig import Bench, Setting

Row = Callable[[Bench], Race | None]

RACES: dict[str, Row] = {
    "one_file": race_rows.one_file,
    "one_file_disk": race_rows.one_file,
    "small_files": race_rows.small_files,
    "small_files_disk": race_rows.small_files,
    "tree": race_rows.tree,
    "chain": race_rows.chain,
    "long_link": race_rows.long_link,
    "cold_start": race_rows.cold_start,
    "add_file": race_rows.add_file,
    "add_files": race_rows.add_files,
    "update_file": update_rows.update_file,
    "update_files": update_rows.update_files,
}
ROWS: dict[str, Row] = RACES | {
    "sources": scale_rows.sources,
    "crowd": scale_rows.crowd,
    "large_file_disk": scale_rows.large_file,
    "many_files_disk": scale_rows.many_files,
    "large_tree_disk": scale_rows.large_tree,
    "repeats": walk_rows.repeats,
    "resume": walk_rows.resume,
    "stats": service_rows.stats,
    "journal": service_rows.journal,
    "rate": service_rows.rate,
    "churn": churn_row.churn,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)} [all]")
    parser.add_argument("--runs", type=int, default=5, help="for each median [5]")
    parser.add_argument("--alone", action="store_true", help="leave out Go, Kubo and ssh")
    parser.add_argument("--tmpfs", type=Path, default="/dev/shm", help="needs 9 GiB [/dev/shm]")
    parser.add_argument("--disk", type=Path, default=ROOT / "build", help="needs 25 GiB [build]")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="also draw the races, as SVG")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"there is no row {unknown.pop()}")
    folders = arguments.tmpfs.resolve(), arguments.disk.resolve()
    setting = Setting(arguments.runs, *folders, arguments.alone)
    for variable, name in (("DAGFERRY_GO_PEER", "Go"), ("DAGFERRY_KUBO", "Kubo")):
        if not setting.program(variable):
            print(f"{name} is left out", file=sys.stderr)

    races = {}
    for name in arguments.rows or ROWS:
        on_disk = name.endswith("_disk")
        title = f"{ROWS[name].__doc__}{', on disk' if on_disk else ''}"
        print(f"\n### {title} (`{name}`)\n", flush=True)
        with ExitStack() as cleanup:
            race = ROWS[name](Bench(setting, on_disk, cleanup))
        if race:
            print(race.markdown(), flush=True)
        if race and name in RACES:
            races[title] = race
    if arguments.plot:
        arguments.plot.write_text(plot(races))


if __name__ == "__main__":
    main()
