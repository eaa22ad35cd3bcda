"""What the release's manual and examples show still works with this version."""

import shutil
from pathlib import Path

import pytest

from harness import manual
from harness.dags import MEBIBYTE, write_noise
from harness.programs import BINARIES, Repo, assert_same_tree, release_folder, release_program, run

COMMANDS = manual.examples(release_folder(), "sh")
SETTINGS = manual.examples(release_folder(), "toml")
PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(examples LANGUAGES CXX)
find_package(dagferry 0.1 REQUIRED)
add_subdirectory(examples)
"""


@pytest.mark.parametrize("name", COMMANDS)
def test_commands(in_namespace, name):
    manual.check_commands(in_namespace, COMMANDS[name])


@pytest.mark.parametrize("name", SETTINGS)
def test_settings(sender, name):
    manual.check_settings(sender, SETTINGS[name])


def test_no_flag_has_gone(sender, cleanup):
    release = Repo(Path("release"), cleanup, release_program())
    assert manual.flags_of_the_program(release) - manual.flags_of_the_program(sender) == set()


def test_the_examples_build_against_the_installed_library_and_run(cleanup):
    run("cmake", "--install", BINARIES.parent, "--prefix", "prefix", "--component", "library")
    shutil.copytree(release_folder() / "examples", "examples")
    Path("CMakeLists.txt").write_text(PROJECT)
    run("cmake", "-B", "built", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={Path('prefix').resolve()}")
    run("cmake", "--build", "built")

    source = write_noise(Path("source"), 3 * MEBIBYTE + 5)
    for name in ("copy", "metered"):
        said = run(f"built/examples/{name}_example", source, name, f"{name}-repos").text
        assert said.endswith("completed")
        assert_same_tree(source, Path(name))
