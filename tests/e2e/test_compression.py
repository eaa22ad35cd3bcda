"""Compression between the real programs."""

from pathlib import Path

import pytest

from harness.programs import assert_same_tree


@pytest.fixture
def text(cleanup):
    Path("data").mkdir()
    for name in range(20):
        lines = (f"line {number} of file {name}\n" for number in range(name * 1000))
        Path("data", str(name)).write_text("".join(lines))
    return sum(path.stat().st_size for path in Path("data").iterdir())


@pytest.mark.parametrize("protocol", ["graphsync", "data-transfer"])
@pytest.mark.parametrize("setting", ["auto", "off"])
def test_text_is_compressed_unless_that_is_off(sender, receiver, proxy, text, protocol, setting):
    server = sender.serve("data", "--compression", setting)
    link = proxy(server.address)
    receiver.get(server.root, link.address, "-o", "copy", "--protocol", protocol)
    assert_same_tree(Path("data"), Path("copy"))
    assert link.data_bytes < text / 5 if setting == "auto" else link.data_bytes > text


def test_a_push_is_compressed(sender, receiver, proxy, text):
    link = proxy(receiver.serve("--accept-push", "any", "--inbox", "inbox").address, push=True)
    sender.push("data", link.address)
    assert_same_tree(Path("data"), Path("inbox/data"))
    assert link.data_bytes < text / 5
