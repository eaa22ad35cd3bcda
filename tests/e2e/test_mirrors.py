"""`serve --watch` with `get --follow`. `scripts/kills` runs many more seeds of the model."""

import os
import random
import shutil
import signal
import stat
import time
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE, write_noise
from harness.programs import DAGFERRY, LOOPBACK, assert_same_tree, until

FIRST_SEED = int(os.environ.get("DAGFERRY_FIRST_SEED", "0"))
ROUNDS = int(os.environ.get("DAGFERRY_MIRROR_ROUNDS", "3"))
PROMPT = ("--restart-backoff", "10ms")


@pytest.fixture
def data(cleanup):
    Path("data/inner").mkdir(parents=True)
    Path("data/inner/note").write_text("first")
    return Path("data")


def follow(repo, address, *words, to="mirror"):
    flags = ("--update", "--delete", "--follow", *PROMPT)
    return repo.start("get", "@data", "--from", address, "-o", to, *flags, *words)


def snapshot(top):
    """Each entry's kind, content, mode and date. Nothing if the tree changes meanwhile."""
    entries = {}
    try:
        for folder, folders, files in os.walk(top):
            for path in (Path(folder, name) for name in folders + files):
                status = path.lstat()
                if stat.S_ISLNK(status.st_mode):
                    state = ("symlink", os.readlink(path))
                elif stat.S_ISDIR(status.st_mode):
                    state = ("folder",)
                else:
                    state = ("file", path.read_bytes(), status.st_mode, status.st_mtime_ns)
                entries[str(path.relative_to(top))] = state
    except OSError:
        return {}
    return entries


def until_mirrored(mirror="mirror"):
    until(lambda: snapshot(mirror) == snapshot("data"))


class Model:
    """A source, its mirror, and what the mirror's user has written there."""

    def __init__(self, seed, sender, receiver):
        self.random = random.Random(seed)
        self.sender, self.receiver = sender, receiver
        self.kills = self.serial = 0
        # The content of each local edit.
        self.edits = []
        # Long names make a folder, and its modes and dates, sharded.
        Path("data/wide").mkdir()
        for number in range(260):
            Path("data/wide", f"{number:0200}").write_text(str(number))
        Path("data/anchor").write_text("so that the source is never empty")
        self.server = sender.serve("data", "--watch")
        self.follower = follow(receiver, self.server.address)

    def entries(self, top, is_wanted=lambda _: True):
        found = sorted(path for path in Path(top).rglob("*") if path.name != "anchor")
        found = [path for path in found if is_wanted(path)]
        # Otherwise nearly every choice would be in the wide folder.
        narrow = [path for path in found if len(path.name) < 200]
        return narrow if narrow and self.random.random() < 0.7 else found

    def new_path(self, outside=None):
        folders = self.entries("data", lambda path: path.is_dir() and not path.is_symlink())
        folders = [path for path in folders if not outside or not path.is_relative_to(outside)]
        self.serial += 1
        return self.random.choice([Path("data"), *folders]) / f"entry{self.serial}"

    def make(self, path):
        kind = self.random.randrange(6)
        if kind == 0:
            path.symlink_to(f"nowhere{self.serial}")
        elif kind == 1:
            (path / "deep").mkdir(parents=True)
            (path / "deep/file").write_bytes(self.random.randbytes(100))
        else:
            path.write_bytes(self.random.randbytes(self.random.choice([0, 50, 3000, 300_000])))

    def change_source(self):
        kind = self.random.randrange(9)
        files = self.entries("data", lambda path: path.is_file() and not path.is_symlink())
        if kind < 2 or not files:
            return self.make(self.new_path())
        file, entry = self.random.choice(files), self.random.choice(self.entries("data"))
        if kind == 2:
            with file.open("ab") as growing:
                growing.write(self.random.randbytes(40))
        elif kind == 3:
            Path("saved").write_bytes(self.random.randbytes(20) + file.read_bytes())
            Path("saved").replace(file)
        elif kind == 4:
            file.chmod(self.random.choice([0o600, 0o644, 0o755]))
        elif kind == 5:
            os.utime(file, ns=(0, self.random.randrange(10**18)))
        elif kind == 6:
            entry.rename(self.new_path(outside=entry))
        elif len(list(entry.rglob("*"))) < 100:
            is_folder = entry.is_dir() and not entry.is_symlink()
            shutil.rmtree(entry) if is_folder else entry.unlink()
            if kind == 8:
                self.make(entry)
        return None

    def edit_mirror(self):
        """Only while it is at rest: nothing can protect a write in the instant of a swap."""
        self.catch_up()

        def is_unedited(path):
            return path.is_file() and not path.is_symlink() and not self.is_local(path.read_bytes())

        path = self.random.choice(self.entries("mirror", is_unedited))
        if self.random.getrandbits(1):
            path = path.with_name(f"mine{len(self.edits)}")
        self.edits.append(f"local edit {len(self.edits)}".encode())
        path.write_bytes(self.edits[-1])

    def is_local(self, content):
        return content in self.edits

    def kill_server(self):
        time.sleep(self.random.uniform(0, 0.15))
        assert self.server.stop(signal.SIGKILL).code == -signal.SIGKILL
        self.kills += 1
        self.change_source()
        listen = self.server.address.partition("/p2p")[0]
        self.server = self.sender.serve("data", "--watch", listen=listen)

    def kill_follower(self):
        time.sleep(self.random.uniform(0, 0.2))
        stopped = self.follower.stop(signal.SIGKILL)
        assert stopped.code == -signal.SIGKILL, stopped.stderr
        self.kills += 1
        self.follower = follow(self.receiver, self.server.address)

    def collect(self):
        self.random.choice([self.sender, self.receiver]).run("gc")

    def differences(self, may_keep_edits):
        """The paths at which the mirror differs, apart from local edits and their folders."""
        source, mirror = snapshot("data"), snapshot("mirror")
        local = {path for path, one in mirror.items() if one[0] == "file" and self.is_local(one[1])}
        above = {str(folder) for path in local for folder in Path(path).parents}
        allowed = (local | above) - set(source) | (local if may_keep_edits else set())
        return sorted(
            path for path in {*source, *mirror} - allowed if source.get(path) != mirror.get(path)
        )

    def catch_up(self, may_keep_edits=True):
        try:
            until(lambda: self.differences(may_keep_edits), lambda paths: not paths)
        except AssertionError as error:
            error.add_note(self.follower.stop().stderr)
            raise
        kept = [one[1] for one in snapshot("mirror").values() if one[0] == "file"]
        assert [edit for edit in self.edits if edit not in kept] == []


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + ROUNDS))
def test_the_mirror_ends_equal_and_keeps_local_edits(seed, sender, receiver, data, record_property):
    print(f"To replay: DAGFERRY_MIRROR_ROUNDS=1 DAGFERRY_FIRST_SEED={seed}")
    model = Model(seed, sender, receiver)
    model.catch_up()
    events = [model.kill_server, model.kill_follower, model.edit_mirror] * 2
    events += [model.catch_up] * 5 + [model.collect]
    model.random.shuffle(events)
    for event in events:
        for _ in range(model.random.randint(1, 4)):
            model.change_source()
        event()
    model.catch_up()
    # A start checks the whole copy, as a follower also does from time to time.
    model.kill_follower()
    model.follower.expect("updated", lambda line: line["status"] == "completed")
    model.catch_up(may_keep_edits=False)
    record_property("kills", model.kills)

    # The watcher's tree is the one that a scan gives.
    newest = receiver.run("ls", "--from", model.server.address, "--json").done["root"]
    assert newest == receiver.run("add", data, "--profile", "sync").text
    sender.run("doctor")


def test_an_edit_costs_neither_side_a_look_at_the_rest(sender, receiver, data):
    for number in range(1500):
        Path(data, f"{number:0100}").write_text(str(number))
    write_noise(data / "large", 8 * MEBIBYTE)
    server = sender.serve(data, "--watch")
    follower = follow(receiver, server.address)
    assert follower.expect("updated")["blocks"] > 1500
    read_before = server.status("rchar")
    (data / "inner/note").write_text("second")
    update = follower.expect("updated")
    assert (update["sequence"], update["changed"], update["blocks"] < 10) == (2, 1, True)
    assert server.status("rchar") - read_before < 2 * MEBIBYTE
    assert_same_tree(data, Path("mirror"))
    assert follower.stop().code == 0


def test_lost_events_lead_to_a_scan(sender, receiver, data):
    server = sender.serve(data, "--watch")
    follow(receiver, server.address).expect("updated")
    server.process.send_signal(signal.SIGSTOP)
    queue_length = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    for _ in range(queue_length // 2 + 1):
        for path in (data / "inner/note", data / "inner"):
            os.utime(path)
    (data / "unheard").write_text("its event finds the queue full")
    server.process.send_signal(signal.SIGCONT)
    until_mirrored()


def test_a_source_that_is_emptied_or_removed_leaves_its_mirror_alone(sender, receiver, data):
    server = sender.serve(data, "--watch")
    follow(receiver, server.address).expect("updated")
    shutil.rmtree(data / "inner")
    server.until_logged("is empty")
    data.rmdir()
    server.until_logged("No such file")
    assert Path("mirror/inner/note").read_text() == "first"
    write_noise(Path("restored/file"), 100)
    Path("restored").rename(data)
    until_mirrored()


def test_a_disk_that_is_unmounted_leaves_its_mirror_alone(in_namespace, data):
    said = in_namespace(f"""
        mkdir data/disk disk && echo kept >disk/file && mount --bind disk data/disk
        exec 3< <(exec {DAGFERRY} --repo sender --json serve data --watch --listen {LOOPBACK} 2>&1)
        at=$(grep -m1 -o '/ip4/127[^"]*' <&3)
        get() {{ {DAGFERRY} --repo receiver get @data --from $at -o mirror --update --delete; }}
        get
        umount data/disk
        grep -m1 'no longer mounted' <&3
        get
        cat mirror/disk/file
        mount --bind disk data/disk && echo new >data/disk/other
        until [ -e mirror/disk/other ]; do get || true; done
    """).text
    assert said.endswith("kept")


def test_a_swapped_symlink_and_a_single_file_are_followed(sender, receiver, new_repo, data):
    data.rename("first")
    data.symlink_to("first")
    Path("file").write_text("one")
    server = sender.serve(data, "file", "--watch")
    follow(receiver, server.address).expect("updated")
    new_repo().start("get", "@file", "--from", server.address, "-o", "copy", "--update", "--follow")
    write_noise(Path("second/other"), 100)
    Path("link").symlink_to("second")
    Path("link").replace(data)
    until_mirrored()
    for text in ("two", "three"):
        Path("saved").write_text(text)
        Path("saved").replace("file")
        until(lambda: Path("copy").exists() and Path("copy").read_text() == text)  # noqa: B023


def test_a_mirror_of_a_mirror_follows_until_access_ends(sender, receiver, new_repo, data):
    server = sender.serve(data, "--watch")
    mirror = receiver.serve()
    follow(receiver, server.address, "--share").expect("updated")
    last = follow(new_repo(), mirror.address, to="second")
    for number in range(3):
        write_noise(data / f"inner/{number}", 100_000, number)
        until_mirrored("second")

    Path("token").write_text("a-token-that-nobody-has")
    listen = mirror.address.partition("/p2p")[0]
    mirror.stop()
    receiver.serve("--token-file", "token", listen=listen)
    assert last.expect("done")["error"]["code"] == "rejected"
