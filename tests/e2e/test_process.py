"""Too little address space, output that nobody reads, and a wall clock that steps."""

import os
import re
import resource
import signal
import socket
import subprocess
import time
from bisect import bisect_left
from contextlib import suppress
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE, write_noise
from harness.programs import (
    DAGFERRY,
    GATEWAY,
    LOOPBACK,
    PATIENCE_SECONDS,
    assert_same_tree,
    run,
    until,
)

STACK_BYTES = 8 * MEBIBYTE
SHORTAGE = re.compile("cannot start a.* thread|out of memory|Cannot allocate memory")


@pytest.fixture
def source(cleanup):
    for number in range(4):
        write_noise(Path(f"source/{number}"), 2 * MEBIBYTE, number)
    return Path("source")


def with_address_space(size):
    def limit():
        resource.setrlimit(resource.RLIMIT_STACK, (STACK_BYTES, STACK_BYTES))
        resource.setrlimit(resource.RLIMIT_AS, (size, size))

    return limit


def address_spaces():
    """From the least in which the program loads, in steps of less than a thread's stack."""
    sizes = range(16 * MEBIBYTE, 1024 * MEBIBYTE, 3 * MEBIBYTE)
    for at, size in enumerate(sizes):
        if run(DAGFERRY, "--version", preexec_fn=with_address_space(size), expect=None).code == 0:
            return sizes[at:]
    raise AssertionError("the program never loads")


def assert_names_shortage(finished):
    assert finished.code == 1, finished.stderr
    assert SHORTAGE.search(finished.stderr), finished.stderr


@pytest.mark.parametrize("command", ["add", "get", "get from a gateway", "push"])
def test_a_command_names_what_it_lacks_and_loses_nothing(sender, receiver, source, command):
    server = sender.serve(source, "--accept-push", "any", *GATEWAY)
    words = {
        "add": ("add", "--copy", source),
        "get": ("get", server.root, "--from", server.address),
        "get from a gateway": ("get", server.root, "--from", server.ready["gateway"]),
        "push": ("push", source, "--to", server.address),
    }[command]
    errors = ""
    for size in address_spaces():
        finished = receiver.run(*words, preexec_fn=with_address_space(size), expect=None)
        if finished.code == 0:
            break
        assert_names_shortage(finished)
        errors += finished.stderr
    assert finished.code == 0 and "thread" in errors
    receiver.run("export", server.root, "-o", "copy")
    assert_same_tree(source, Path("copy"))


def test_a_shortage_during_the_handshake_is_named(sender, receiver, source, monkeypatch):
    server = sender.serve(source, "--accept-push", "any")
    receiver.run("add", source)
    # The heap then grows page by page, so that each size makes another allocation fail.
    monkeypatch.setenv("MALLOC_TOP_PAD_", "0")

    def push(size):
        words = ("push", server.root, "--to", server.address)
        return receiver.run(*words, preexec_fn=with_address_space(size), expect=None)

    # The peer has the data, so the handshake is the last part that needs much memory.
    coarse = address_spaces()
    enough = next(size for size in coarse if push(size).code == 0)
    fine = range(enough - 2 * coarse.step, enough, 8 * 1024)
    least = bisect_left(fine, True, key=lambda size: push(size).code == 0)
    failures = [finished for finished in map(push, fine[:least][-64:]) if finished.code != 0]
    assert failures
    for finished in failures:
        assert_names_shortage(finished)


def test_serve_names_what_it_lacks(sender, source):
    sender.run("add", source)
    failures = 0
    for size in address_spaces():
        server = sender.start(
            "serve", "--listen", LOOPBACK, *GATEWAY, preexec_fn=with_address_space(size)
        )
        with suppress(AssertionError):
            server.until_ready()
        finished = server.stop(signal.SIGTERM) if server.ready else server.wait()
        if finished.code == 0:
            break
        assert_names_shortage(finished)
        failures += 1
    assert finished.code == 0 and failures > 0


def test_an_owner_without_threads_tells_the_command_and_goes_on(sender, receiver, source):
    server = sender.serve(source, preexec_fn=with_address_space(1 << 40))
    server.until_logged("message=serving")
    limit = server.status("VmSize") * 1024 + STACK_BYTES // 2
    resource.prlimit(server.process.pid, resource.RLIMIT_AS, (limit, 1 << 40))
    # Each of these holds a thread, so the stacks that the C library has cached run out.
    for _ in range(20):
        command = sender.start("add", "-")
        while command.process.poll() is None and not reads_input_of(server, command):
            pass
        if command.process.poll() is not None:
            break
    assert_names_shortage(command.wait())

    resource.prlimit(server.process.pid, resource.RLIMIT_AS, (1 << 40, 1 << 40))
    receiver.get(server.root, server.address, "-o", "out")
    assert server.stop(signal.SIGTERM).code == 0


def reads_input_of(server, command):
    pipe = os.readlink(f"/proc/self/fd/{command.process.stdin.fileno()}")
    with suppress(OSError):
        return pipe in map(os.readlink, Path(f"/proc/{server.process.pid}/fd").iterdir())
    return False


@pytest.fixture(params=["pipe", "socket"])
def full_output(request, cleanup):
    """A descriptor that takes no more, and whose other end is open but never read."""
    ends = os.pipe() if request.param == "pipe" else [one.detach() for one in socket.socketpair()]
    for end in ends:
        cleanup.callback(os.close, end)
    os.set_blocking(ends[1], False)
    with suppress(BlockingIOError):
        while True:
            os.write(ends[1], bytes(4096))
    os.set_blocking(ends[1], True)
    return ends[1]


def start_into(repo, output, *words):
    process = subprocess.Popen(
        map(str, repo.words(*words)), stdin=subprocess.DEVNULL, stdout=output, stderr=output
    )
    repo.cleanup.callback(process.wait)
    repo.cleanup.callback(process.kill)
    return process


def until_it_owns(repo):
    until((repo.path / "control.sock").exists)


@pytest.mark.parametrize("command", ["serve", "ls", "export"])
def test_one_signal_ends_an_owner_that_is_blocked_on_its_output(
    sender, source, full_output, command
):
    root = sender.run("add", source).text
    words = {
        "serve": ("serve", "--listen", LOOPBACK),
        "ls": ("ls", root),
        "export": ("export", f"{root}/0", "-o", "-"),
    }[command]
    process = start_into(sender, full_output, *words)
    until_it_owns(sender)
    # The blocked owner still runs the commands of others.
    assert sender.run("ls").text.startswith(root)
    process.send_signal(signal.SIGTERM)
    assert process.wait(PATIENCE_SECONDS) == 130
    # Only an orderly stop removes the socket.
    assert not (sender.path / "control.sock").exists()


def test_one_signal_ends_a_handed_over_command_that_is_blocked_on_its_output(
    sender, source, full_output
):
    server = sender.serve(source)
    process = start_into(sender, full_output, "ls", server.root)
    # Its first thread is the one that takes the signals.
    until(lambda: len(os.listdir(f"/proc/{process.pid}/task")) > 1)
    process.send_signal(signal.SIGTERM)
    assert process.wait(PATIENCE_SECONDS) == 130
    assert server.stop().code == 0


def test_one_signal_ends_a_stop_that_cannot_finish(sender, source):
    """A write to a terminal that takes only a part of it cannot be interrupted."""
    root = sender.run("add", source).text
    terminal, output = os.openpty()
    for end in (terminal, output):
        sender.cleanup.callback(os.close, end)
    process = start_into(sender, output, "export", f"{root}/0", "-o", "-")
    assert os.read(terminal, 1)
    process.send_signal(signal.SIGTERM)
    assert process.wait(PATIENCE_SECONDS) == 130


# libfaketime 0.9.10 shifts the absolute time of every timerfd, also of one on the monotonic clock.
# Asio fires a timer that is due by setting it to 1 ns after boot, which would then be days ahead.
UNFAKED_TIMERFD = """
#include <sys/syscall.h>
#include <unistd.h>
extern "C" int timerfd_settime(int timer, int flags, const void* next, void* last) {
  return syscall(SYS_timerfd_settime, timer, flags, next, last);
}
"""


class WallClock:
    """The wall clock of the programs that get `environment`. Their monotonic clock is real."""

    def __init__(self):
        library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
        if not library:
            pytest.skip("there is no libfaketime")
        run("c++", "-shared", "-fPIC", "-xc++", "-", "-o", "fix.so", input=UNFAKED_TIMERFD.encode())
        self.set("+0")
        self.environment = os.environ | {
            "LD_PRELOAD": f"{Path('fix.so').resolve()} {library}",
            "FAKETIME_TIMESTAMP_FILE": str(Path("offset").resolve()),
            "FAKETIME_NO_CACHE": "1",
            "DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
        }

    def set(self, offset):
        Path("offset.new").write_text(f"{offset}\n")
        Path("offset.new").rename("offset")


def test_steps_of_the_wall_clock_do_not_stop_a_limited_transfer(sender, receiver, source):
    clock = WallClock()
    server = sender.serve(source, env=clock.environment)
    words = ("get", server.root, "--from", server.address, "-o", "out", "--limit-rate", "1MiB")
    command = receiver.start(*words, env=clock.environment)
    for offset, after_bytes in [("+2d", 1 * MEBIBYTE), ("-2d", 3 * MEBIBYTE)]:
        command.expect("progress", lambda line, least=after_bytes: line["bytes"] >= least)
        clock.set(offset)
    done = command.expect("done")
    assert (done["status"], done["restarts"]) == ("completed", 0)
    assert command.wait().code == 0
    assert_same_tree(source, Path("out"))

    # The log's last line shows that the step did reach the program.
    stopping = server.stop().stderr.splitlines()[-1]
    yesterday = time.strftime("time=%Y-%m-%dT%H", time.gmtime(time.time() - 86400))
    assert "message=stopping" in stopping and stopping < yesterday
