"""The Python package in new virtual environments, away from the checkout."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from harness.consumer import BUILD_SECONDS
from harness.programs import BINARIES, ROOT, run
from harness.python import check_readme_example

GIT_URL = f"git+file://{ROOT}"


@pytest.fixture
def environment(cleanup, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    run(sys.executable, "-m", "venv", "environment")
    return Path("environment/bin").absolute()


@pytest.mark.timeout(BUILD_SECONDS)
@pytest.mark.parametrize("origin", ["the_wheel", "git"])
def test_it_installs_and_runs_the_readmes_example(environment, origin):
    (wheel,) = BINARIES.parent.glob("packages/*.whl")
    package = GIT_URL if origin == "git" else wheel
    run(environment / "pip", "install", package, "pandas", "pyarrow", seconds=BUILD_SECONDS)
    check_readme_example(environment / "python")
    assert run(environment / "dagferry", "--repo", "repo", "id").text.startswith("12D3")


def test_a_build_names_the_packages_that_it_lacks(environment):
    stand_in = Path("stand-in/dpkg-query").absolute()
    stand_in.parent.mkdir()
    stand_in.write_text(
        "#!/bin/sh\n"
        'case "$*" in *libsodium-dev | *libzstd-dev) exit 1 ;; esac\n'
        f'exec {shutil.which("dpkg-query")} "$@"\n'
    )
    stand_in.chmod(0o755)
    variables = os.environ | {"PATH": f"{stand_in.parent}:{os.environ['PATH']}"}
    said = run(environment / "pip", "install", GIT_URL, env=variables, expect=1).stderr
    assert "sudo apt-get install libsodium-dev libzstd-dev\n" in said
