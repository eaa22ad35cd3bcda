"""Uses dagferry as another project would, once it is installed."""

import os
import shutil
from contextlib import ExitStack
from pathlib import Path

from harness.programs import LOOPBACK, ROOT, Background, Word, assert_same_tree, run

# A whole build takes longer than anything else that we wait for.
BUILD_SECONDS = 3600


def run_main_job(program: Path, photos: Path, cleanup: ExitStack) -> None:
    words: list[Word] = [program, "serve", photos, "--listen", LOOPBACK, "--repo", "one", "--json"]
    server = cleanup.enter_context(Background(words)).until_ready()
    run(program, "get", server.root, "--from", server.address, "-o", "copy", "--repo", "two")
    assert_same_tree(photos, Path("copy"))


def run_example(program: Path, photos: Path) -> None:
    assert run(program, photos, "example-copy", "repos").text.endswith("completed")
    assert_same_tree(photos, Path("example-copy"))


def build_consumer(*definitions: str) -> Path:
    shutil.copytree(ROOT / "tests/packaging/consumer", "consumer")
    shutil.copy(ROOT / "examples/copy.cpp", "consumer")
    run("cmake", "-S", "consumer", "-B", "built", "-G", "Ninja", *definitions)
    run("cmake", "--build", "built", "--parallel", os.cpu_count() or 1, seconds=BUILD_SECONDS)
    return Path("built/copy").resolve()
