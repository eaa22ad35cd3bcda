"""An update under the profile `sync` is cheap from sources that have none of our extensions."""

import random
from pathlib import Path

import pytest

from harness.programs import assert_same_tree


@pytest.mark.parametrize("route", ["go", "gateway", "bitswap"])
def test_one_inserted_row_in_100_mb_costs_under_512_kib(
    request, sender, receiver, proxy, cleanup, route
):
    noise = random.Random(1)
    table = b"".join(
        b"%d,%s\n" % (row, noise.randbytes(247).hex().encode()) for row in range(200_000)
    )
    assert len(table) > 100_000_000
    Path("old.csv").write_bytes(table)
    old = sender.run("add", "old.csv", "--profile", "sync").text
    receiver.get(old, sender.serve().address, "-o", "copy.csv")

    Path("new.csv").write_bytes(table.replace(b"\n70000,", b"\n69999.5,a new row\n70000,"))
    root = sender.run("add", "new.csv", "--profile", "sync").text
    sender.run("export", root, "--car", "new.car")
    if route == "go":
        address = request.getfixturevalue("go").start("serve", "new.car").address
    else:
        kubo = request.getfixturevalue("kubo")
        kubo.run("dag", "import", "new.car")
        address = kubo.start(cleanup)
        address = kubo.gateway if route == "gateway" else address
    link = proxy(address)
    receiver.get(root, link.address, "-o", "copy.csv", "--update")
    assert_same_tree(Path("new.csv"), Path("copy.csv"))
    assert 16 << 10 < link.data_bytes + link.other_bytes < 512 << 10
