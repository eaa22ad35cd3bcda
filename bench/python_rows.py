"""The Python package beside the program. scripts/bench installs it."""

import os

import contenders
from harness.dags import write_noise
from harness.programs import ROOT, assert_same_tree
from report import Result
from rig import GIBIBYTE, Bench, Contender, Sample, watching

PYTHON = ROOT / "build/python-tools/bin/python"
PROGRAM = "dagferry get"
GET, WITH_START = "dagferry.get", "dagferry.get, with Python's start"
READ, STREAM = "fsspec, in one read", "fsspec, in reads of 1 MiB"

# Each prints the seconds of its call, which also makes a new repo, and connects.
SETUP = "import sys, time, dagferry\nroot, source, out = sys.argv[1:]\n"
SCRIPTS = {
    GET: """
start = time.perf_counter()
dagferry.get(root, to=out, sources=source)
print(time.perf_counter() - start)
""",
    READ: """
import fsspec
start = time.perf_counter()
with fsspec.open(f"dagferry://{root}", sources=source) as file:
    content = file.read()
print(time.perf_counter() - start)
with open(out, "wb") as copy:
    copy.write(content)
""",
    STREAM: """
import fsspec, shutil
start = time.perf_counter()
with fsspec.open(f"dagferry://{root}", sources=source) as file, open(out, "wb") as copy:
    shutil.copyfileobj(file, copy, 1 << 20)
print(time.perf_counter() - start)
""",
}


def one_file(bench: Bench) -> Result:
    """The 1 GiB file from Python"""
    source = write_noise(bench.folder / "source", GIBIBYTE)
    server = bench.repo().serve(source)
    variables = os.environ | dict.fromkeys(("TMPDIR", "XDG_STATE_HOME"), str(bench.scratch))
    whole_runs: list[Sample] = []

    def in_python(name: str) -> Contender:
        def contend() -> Sample:
            words = ("-c", SETUP + SCRIPTS[name], server.root, server.address, bench.out)
            with watching(server.process) as sender:
                whole = bench.measure(PYTHON, *words, env=variables)
            assert_same_tree(source, bench.out)
            if name == GET:
                whole_runs.append(whole)
            return Sample(float(whole.output), whole.receiver, sender)

        return contend

    field = {PROGRAM: contenders.pull(bench, server, source, "-o")}
    field |= {name: in_python(name) for name in SCRIPTS}
    result = Result(bench.in_turn(field, warm_up=True) | {WITH_START: whole_runs[1:]})
    for name, target in ((GET, 0.95), (WITH_START, None), (READ, 0.5), (STREAM, 0.5)):
        result.compare(name, PROGRAM, target)
    result.add("Peak MiB of Python, in reads of 1 MiB", result.peak_mebibytes(STREAM))
    return result
