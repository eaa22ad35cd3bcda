"""dagferry as it reaches its users, away from the checkout."""

import os
import re
import shutil
from pathlib import Path

import pytest

from harness.consumer import build_consumer, run_example, run_main_job
from harness.dags import MEBIBYTE, write_noise
from harness.programs import BINARIES, DAGFERRY, ROOT, run

BUILD = BINARIES.parent


@pytest.fixture
def photos(cleanup):
    write_noise(Path("photos/2026/large.raw"), 3 * MEBIBYTE)
    return Path("photos")


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder, cwd=folder)
    yield {path.name.split("_")[0]: path for path in folder.glob("*.deb")}
    shutil.rmtree(folder)


@pytest.fixture
def dpkg(cleanup):
    """Works on a root of its own, in which it cannot see what the package depends on."""
    root = Path("root").resolve()
    (root / "var/lib/dpkg").mkdir(parents=True)
    (root / "var/lib/dpkg/status").touch()
    forces = "--force-not-root,script-chrootless,depends,bad-path"
    return lambda *words: run("dpkg", f"--root={root}", "--log=dpkg.log", forces, *words)


@pytest.mark.xdist_group("packages")
def test_the_deb_installs_runs_the_main_job_and_goes_again(packages, dpkg, photos, cleanup):
    depends = run("dpkg-deb", "--field", packages["dagferry"], "Depends").text
    assert all(name in depends for name in ("libcurl4", "libssl3", "libsodium23"))
    dpkg("--install", packages["dagferry"])
    program = Path("root/usr/bin/dagferry").resolve()
    assert run(program, "--version").text == f"dagferry {packages['dagferry'].name.split('_')[1]}"
    run_main_job(program, photos, cleanup)

    config = Path("root/etc/dagferry/config.toml")
    config.write_text("# mine")
    dpkg("--install", packages["dagferry"])
    assert config.read_text() == "# mine"
    dpkg("--purge", "dagferry")
    assert not config.exists()
    assert not program.exists()


@pytest.mark.xdist_group("packages")
def test_the_unit_is_valid_and_hardened(packages, dpkg):
    dpkg("--install", packages["dagferry"])
    unit = Path("root/usr/lib/systemd/system/dagferry.service")
    report = run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)
    assert "Overall exposure level" in report.text
    # It looks for the program on this machine.
    Path("dagferry.service").write_text(
        unit.read_text().replace("=dagferry serve", f"={DAGFERRY} serve")
    )
    assert run("systemd-analyze", "verify", "--man=no", "./dagferry.service").stderr == ""


def test_the_manual_page_and_the_completions_work(cleanup):
    run("cmake", "--install", BUILD, "--prefix", "prefix", "--component", "program")
    share = Path("prefix/share").resolve()
    page = run(
        "man",
        "--warnings",
        "-l",
        share / "man/man1/dagferry.1.gz",
        env={**os.environ, "LC_ALL": "C.UTF-8"},
    )
    assert page.stderr == ""
    assert all(part in page.text for part in ("dagferry rm CID", "--push-quota SIZE", "SIGHUP"))

    def in_bash(line):
        script = f"""source {share}/bash-completion/completions/dagferry
            COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _dagferry; echo ${{COMPREPLY[@]}}"""
        return run("bash", "-c", script).text

    def in_fish(line):
        script = f"source {share}/fish/vendor_completions.d/dagferry.fish; complete -C '{line}'"
        finished = run(
            "fish", "--no-config", "-c", script, env={**os.environ, "HOME": str(Path.cwd())}
        )
        return " ".join(re.findall(r"^\S+", finished.text, re.MULTILINE))

    for complete in (in_bash, in_fish):
        assert complete("dagferry doc") == "doctor"
        assert complete("dagferry --json serve --push-q") == "--push-quota"
        assert complete("dagferry get --protocol fil") == "filecoin"
        assert complete("dagferry transfers pau") == "pause"
        assert complete("dagferry add pref").rstrip("/") == "prefix"
    run("zsh", "-n", share / "zsh/vendor-completions/_dagferry")


def test_another_project_finds_the_installed_library(photos):
    run("cmake", "--install", BUILD, "--prefix", "prefix")
    Path("prefix").rename("moved")
    run_example(build_consumer(f"-DCMAKE_PREFIX_PATH={Path('moved').resolve()}"), photos)


@pytest.mark.xdist_group("packages")
def test_pkg_config_builds_against_the_librarys_deb(packages, dpkg, photos):
    dpkg("--install", packages["libdagferry-dev"])
    environment = {
        **os.environ,
        "PKG_CONFIG_PATH": str(next(Path("root").rglob("dagferry.pc")).parent),
    }
    flags = run("pkg-config", "--cflags", "--libs", "dagferry", env=environment).text.split()
    run("g++", "-std=c++23", ROOT / "examples/copy.cpp", "-o", "example", *flags)
    run_example(Path("example").resolve(), photos)
