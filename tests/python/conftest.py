import tempfile
from pathlib import Path

import pytest

import dagferry
from harness.dags import MEBIBYTE, write_noise


@pytest.fixture(autouse=True)
def own_folders(cleanup, tmp_path, monkeypatch):
    """The package's repos go into the test's folder, but for the one that all tests share."""
    tempfile.gettempdir()
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture
def node(cleanup):
    """Its cache is empty."""
    return cleanup.enter_context(dagferry.Node())


@pytest.fixture
def data(cleanup):
    write_noise(Path("data/2026/large"), 12 * MEBIBYTE + 5)
    Path("data/note.txt").write_text("one\ntwo\n")
    return Path("data")


@pytest.fixture
def server(sender, data):
    return sender.serve(data)
