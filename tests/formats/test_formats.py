"""What any release stored still opens."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE, write_noise
from harness.programs import DAGFERRY


@pytest.mark.parametrize("number", [1])
def test_a_stored_repo_opens_whole_and_its_transfer_goes_on(in_namespace, number):
    archive = Path(__file__).with_name(f"{number}.tar.xz")
    finished = in_namespace(f"""
        exec 4< {archive} 5< {DAGFERRY}
        mount -t tmpfs none /mnt; cd /mnt; tar -xJ <&4
        receiver() {{ /proc/self/fd/5 --repo receiver "$@"; }}
        receiver transfers list --json
        mv copied original
        receiver export $(<copied.cid) -o copied.out; diff -r original copied.out
        receiver export $(<finished.cid) -o finished.again; diff -r finished finished.again

        # So that the bytes on the wire tell how much was fetched again.
        export DAGFERRY_COMPRESSION=off
        exec 3< <(/proc/self/fd/5 --repo sender --json serve --listen /ip4/127.0.0.1/tcp/4010)
        read -r _ <&3
        address=/ip4/127.0.0.1/tcp/4010/p2p/$(/proc/self/fd/5 --repo sender id)
        receiver get $(<unfinished.cid) --from $address -o unfinished.out --json | tail -1
        diff -r unfinished unfinished.out
        receiver verify >&2; receiver doctor >&2
    """)
    first, second, continued = finished.lines
    assert (first["status"], second["finished"]) == ("Completed", None)
    assert (continued["status"], continued["id"]) == ("completed", second["id"])
    assert MEBIBYTE < continued["wire_bytes"] < 6 * MEBIBYTE


@pytest.mark.parametrize("name", ["repo.db", "journal.db", "index.db"])
def test_a_newer_format_is_refused_untouched(sender, name):
    def contents():
        return {path: path.read_bytes() for path in sender.path.rglob("*") if path.is_file()}

    sender.run("add", write_noise(Path("data"), 100), "--copy")
    with closing(sqlite3.connect(sender.path / name)) as database:
        database.execute("PRAGMA user_version = 1000")
    before = contents()
    assert "use a newer dagferry" in sender.run("gc", expect=1).stderr
    assert contents() == before
