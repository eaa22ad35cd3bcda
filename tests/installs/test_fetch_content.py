"""The library and the program in another CMake project, from a git URL."""

import shutil
from pathlib import Path

import pytest

from harness.consumer import BUILD_SECONDS, build_consumer, run_example, run_main_job
from harness.dags import MEBIBYTE, write_noise
from harness.programs import ROOT, run


@pytest.mark.timeout(BUILD_SECONDS)
def test_fetch_content_builds_the_example_and_the_program_from_a_git_url(cleanup):
    photos = write_noise(Path("photos/large.raw"), 3 * MEBIBYTE).parent
    tracked = run("git", "-C", ROOT, "ls-files", "--cached", "--others", "--exclude-standard")
    for name in (name for name in tracked.text.splitlines() if (ROOT / name).exists()):
        Path("origin", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, Path("origin", name))
    git = ["git", "-C", "origin", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for words in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "All"]):
        run(*git, *words)

    url = Path("origin").resolve().as_uri()
    example = build_consumer(f"-DDAGFERRY_URL={url}", "-DDAGFERRY_PROGRAM=ON")
    run_example(example, photos)
    run_main_job(Path("built/_deps/dagferry-build/bin/dagferry").resolve(), photos, cleanup)
