"""Each program's way to move a source into the bench's `out`, with both ends measured."""

import getpass
import os
import shlex
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from harness.kubo import Kubo
from harness.programs import (
    BINARIES,
    DAGFERRY,
    LOOPBACK,
    WHOLE_DAG,
    Background,
    GoPeer,
    Repo,
    Word,
    assert_same_tree,
    run,
)
from rig import STOPWATCH, Bench, Contender, Sample, Usage, usage_so_far, watching


def limit_probe(bench: Bench, source: Path) -> Contender:
    def contend() -> Sample:
        probe = bench.measure(BINARIES / "limit_probe", source, bench.out)
        assert_same_tree(source, bench.out)
        return Sample(float(probe.output.split()[-1]) / len(os.sched_getaffinity(0)))

    return contend


def pull(
    bench: Bench,
    server: Background,
    expected: Path,
    flag: str,
    via: str = "",
    program: Path = DAGFERRY,
) -> Contender:
    words = ("get", server.root, "--from", via or server.address, flag, bench.out)
    return lambda: bench.fetched(expected, server.process, *bench.new_repo(program).words(*words))


def serve_and_get(bench: Bench, source: Path) -> Contender:
    """The whole job: the clock starts before `serve`, whose repo is new too."""

    def contend() -> Sample:
        with ExitStack() as cleanup:
            bench.prepare()
            start = time.perf_counter()
            server = Repo(bench.scratch / "sender", cleanup).serve(source)
            seconds_to_serve = time.perf_counter() - start
            words = ("get", server.root, "--from", server.address, "-o", bench.out)
            sample = bench.time(*bench.new_repo().words(*words))
            sample.seconds += seconds_to_serve
            sample.sender = usage_so_far(server.process)
        assert_same_tree(source, bench.out)
        return sample

    return contend


def push(bench: Bench, source: Path) -> Contender:
    """The whole job, from a new repo to a daemon that is waiting."""

    def contend() -> Sample:
        with ExitStack() as cleanup:
            server = Repo(bench.scratch / "receiver", cleanup).serve(
                "--accept-push", "any", "--inbox", bench.out
            )
            words = bench.new_repo().words("push", source, "--to", server.address)
            with watching(server.process) as receiver:
                pushed = bench.measure(*words)
        (copy,) = bench.out.iterdir()
        assert_same_tree(source, copy)
        return Sample(pushed.seconds, receiver, pushed.receiver)

    return contend


def go_graphsync(
    bench: Bench,
    go: GoPeer,
    car: Path,
    root: str,
    expected: Path,
    flag: str,
    listen: str = LOOPBACK,
) -> Contender:
    server = go.start("serve", "-listen", listen, car)
    words: list[Word] = [go.program, "fetch", "-forget", flag, bench.out, server.address, root]

    def contend() -> Sample:
        sample = bench.fetched(expected, server.process, *words, WHOLE_DAG)
        # Our harness keeps all blocks in the sender's memory, which go-graphsync does not need.
        sample.sender = sample.sender and Usage(sample.sender.cpu_seconds)
        return sample

    return contend


def new_kubo(program: Path, repo: Path) -> Kubo:
    kubo = Kubo(program, repo)
    kubo.run("config", "profile", "apply", "unixfs-v1-2025")
    return kubo


def serving_kubo(bench: Bench, program: Path, source: Path, root: str) -> tuple[Kubo, str]:
    """With its address."""
    kubo = new_kubo(program, bench.folder / "kubo")
    assert kubo.run("add", "-rQ", source) == root
    return kubo, kubo.start(bench.cleanup)


def bitswap(bench: Bench, program: Path, source: Path, root: str) -> Contender:
    sender, address = serving_kubo(bench, program, source, root)
    return kubo_get(bench, program, source, root, address, sender.daemon)


def kubo_get(
    bench: Bench,
    program: Path,
    source: Path,
    root: str,
    address: str,
    sender: subprocess.Popen[bytes],
) -> Contender:
    def contend() -> Sample:
        receiver = new_kubo(program, bench.scratch / "kubo")
        with ExitStack() as cleanup:
            receiver.start(cleanup)
            receiver.run("swarm", "connect", address)
            # Pinning asks for many blocks at once. Alone, `get` waits 20 ms for each small file.
            script = '"$0" pin add "$1" && "$0" get --progress=false -o "$2" "$1"'
            words: list[Word] = ["sh", "-c", script, program, root, bench.out]
            with watching(receiver.daemon) as usage:
                sample = bench.fetched(source, sender, *words, env=receiver.environment)
        sample.receiver = usage + (sample.receiver or Usage())
        return sample

    return contend


def rsync_operand(source: Path) -> str:
    return f"{source}/" if source.is_dir() else str(source)


def local_rsync(bench: Bench, source: Path) -> Contender:
    def contend() -> Sample:
        sample = bench.measure("rsync", "-a", rsync_operand(source), bench.out)
        assert_same_tree(source, bench.out)
        return sample

    return contend


def rsync_over_ssh(
    bench: Bench,
    source: Path,
    *flags: str,
    out: Path | None = None,
    via: Callable[[int], int] = lambda port: port,
) -> Contender:
    """We listen, and give each connection to an sshd of its own, whose usage is then known.

    `via` is given our port, and returns the one to connect to.
    """
    copy = out or bench.out
    keys = Path(tempfile.mkdtemp(dir=bench.folder))
    for name in ("host", "user"):
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", keys / name)
    (keys / "known").write_text("bench " + (keys / "host.pub").read_text())
    (keys / "sshd_config").write_text(
        f'HostKey "{keys}/host"\nAuthorizedKeysFile "{keys}/user.pub"\nStrictModes no\n'
        "AuthenticationMethods publickey\nPermitUserRC no\nDisableForwarding yes\n"
        # The user's own shell start-up is no part of rsync.
        f'SetEnv "HOME={keys}"\n'
    )
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    listener = bench.cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    listener.settimeout(30)
    ssh = ["ssh", "-F", "none", "-p", str(via(listener.getsockname()[1])), "-i", str(keys / "user")]
    # OpenSSH's default, ChaCha20, is much slower on a processor that has AES instructions.
    ssh += ["-c", "aes128-gcm@openssh.com"]
    for option in ("BatchMode=yes", "HostKeyAlias=bench", f"UserKnownHostsFile={keys}/known"):
        ssh += ["-o", option]
    remote = f"{getpass.getuser()}@127.0.0.1:{rsync_operand(source)}"

    def serve() -> Usage:
        words = [str(STOPWATCH), "/usr/sbin/sshd", "-i", "-f", str(keys / "sshd_config")]
        with listener.accept()[0] as connection:
            ends = connection.fileno()
            sshd = subprocess.Popen(words, stdin=ends, stdout=ends, stderr=subprocess.PIPE)
        return Usage.from_stopwatch(sshd.communicate()[1].decode())

    def contend() -> Sample:
        with ThreadPoolExecutor() as pool:
            served = pool.submit(serve)
            sample = bench.measure("rsync", "-a", *flags, "-e", shlex.join(ssh), remote, copy)
        sample.sender = served.result()
        assert_same_tree(source, copy)
        return sample

    return contend
