"""Measures dagferry beside its yardsticks, and exits 1 if a target is missed."""

import argparse
import re
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import churn_row
import dashboard_row
import fleet_rows
import kubo_rows
import mirror_rows
import python_rows
import race_rows
import relay_rows
import release_rows
import report
import scale_rows
import service_rows
import sync_rows
import update_rows
import walk_rows
from harness.programs import DAGFERRY, ROOT, release_program, run
from report import Record, Result
from rig import Bench, Setting

Row = Callable[[Bench], Result | None]

ROWS: dict[str, Row] = {
    "one_file": race_rows.one_file,
    "one_file_no_sha": race_rows.without_sha_instructions(race_rows.one_file),
    "one_file_disk": race_rows.one_file,
    "small_files": race_rows.small_files,
    "small_files_no_sha": race_rows.without_sha_instructions(race_rows.small_files),
    "small_files_disk": race_rows.small_files,
    "tree": race_rows.tree,
    "chain": race_rows.chain,
    "long_link": race_rows.long_link,
    "quic": race_rows.quic,
    "kubo_file": kubo_rows.one_file,
    "kubo_files": kubo_rows.small_files,
    "kubo_file_far": kubo_rows.one_file_far,
    "kubo_files_far": kubo_rows.small_files_far,
    "relay": relay_rows.relay,
    "ticket": relay_rows.ticket,
    "python": python_rows.one_file,
    "add_file": race_rows.add_file,
    "add_files": race_rows.add_files,
    "update_file": update_rows.update_file,
    "update_files": update_rows.update_files,
    "sync_log": sync_rows.log,
    "sync_table": sync_rows.table,
    "sync_pages": sync_rows.pages,
    "sync_renames": sync_rows.renames,
    "sync_week": sync_rows.week,
    "add_sync": sync_rows.add_sync,
    "zstd_headers": sync_rows.headers,
    "zstd_noise": sync_rows.near_noise,
    "zstd_text": sync_rows.near_text,
    "follow": mirror_rows.follow,
    "follow_flat": mirror_rows.follow_flat,
    "versions": mirror_rows.versions,
    "sources": scale_rows.sources,
    "crowd": scale_rows.crowd,
    "large_file_disk": scale_rows.large_file,
    "many_files_disk": scale_rows.many_files,
    "large_tree_disk": scale_rows.large_tree,
    "fleet_file": fleet_rows.isolated(fleet_rows.large_file),
    "fleet_blocks": fleet_rows.isolated(fleet_rows.small_blocks),
    "fleet_index_disk": fleet_rows.isolated(fleet_rows.index),
    "fleet_nodes": fleet_rows.isolated(fleet_rows.nodes),
    "fleet_changes": fleet_rows.isolated(fleet_rows.changes),
    "repeats": walk_rows.repeats,
    "resume": walk_rows.resume,
    "stats": service_rows.stats,
    "journal": service_rows.journal,
    "dashboard": dashboard_row.dashboard,
    "rate": service_rows.rate,
    "churn": churn_row.churn,
}
# scripts/compare-release builds what these need, and runs them.
RELEASE_ROWS: dict[str, Row] = {
    "release_file": release_rows.one_file,
    "release_files": release_rows.small_files,
    "release_tree": release_rows.tree,
}


def version() -> str:
    number = run(DAGFERRY, "--version").text.split()[-1]
    commit = run("git", "-C", ROOT, "rev-parse", "--short", "HEAD", expect=None).text
    return f"{number}, commit {commit}" if commit else number


def processor() -> str:
    names = re.findall(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{names[0]}, {len(names)} cores" if names else "Unknown"


def record_in_manual(measured: dict[str, Record]) -> None:
    known = report.read_records() | measured
    records = {name: known[name] for name in ROWS | RELEASE_ROWS if name in known}
    report.write_records(records)
    report.PAGE.write_text(report.with_tables(report.PAGE.read_text(), records))


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)} [all]")
    parser.add_argument("--runs", type=int, default=5, help="for each median [5]")
    parser.add_argument("--alone", action="store_true", help="leave out Go, Kubo and ssh")
    parser.add_argument("--tmpfs", type=Path, default="/dev/shm", help="needs 9 GiB [/dev/shm]")
    parser.add_argument("--disk", type=Path, default=ROOT / "build", help="needs 25 GiB [build]")
    parser.add_argument("--record", action="store_true", help="put the results in the manual")
    arguments = parser.parse_args()
    rows = ROWS | (RELEASE_ROWS if release_program().exists() else {})
    if unknown := set(arguments.rows) - set(rows):
        parser.error(f"there is no row {unknown.pop()}")
    folders = arguments.tmpfs.resolve(), arguments.disk.resolve()
    setting = Setting(arguments.runs, *folders, arguments.alone)
    for variable, name in (("DAGFERRY_GO_PEER", "Go"), ("DAGFERRY_KUBO", "Kubo")):
        if setting.program(variable) or not set(arguments.rows or ROWS) & set(ROWS):
            continue
        if arguments.record:
            parser.error(f"--record would drop the figures of {name}, which is left out")
        print(f"{name} is left out", file=sys.stderr)

    missed = []
    for name in arguments.rows or ROWS:
        on_disk = name.endswith("_disk")
        title = f"{rows[name].__doc__}{', on disk' if on_disk else ''}"
        print(f"\n### {title} (`{name}`)\n", flush=True)
        with ExitStack() as cleanup:
            result = rows[name](Bench(setting, on_disk, cleanup))
        if not result:
            continue
        runs = max(map(len, result.samples.values()), default=result.runs)
        record = Record(title, version(), processor(), runs, result.comparisons, result.figures)
        if result.samples:
            print(report.samples_table(result.samples), end="\n\n")
        if result.comparisons:
            print(report.comparisons_table([record]), end="\n\n")
        if result.figures:
            print(report.figures_table([record]), end="\n\n")
        if arguments.record:
            record_in_manual({name: record})
        if result.is_missed:
            missed.append(name)
    if missed:
        print(f"Missed a target: {', '.join(missed)}", file=sys.stderr)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
