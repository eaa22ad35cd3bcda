"""Running the same command again, however the first run ended."""

import signal
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE, car_cids, write_noise
from harness.programs import assert_same_tree, run

# What a kill can cost: the blocks since the last commit, and those not yet checked.
LOSS_BYTES = 64 * MEBIBYTE


@pytest.fixture
def stop_part_way(receiver, proxy):
    """Lets `limit` bytes through, and signals `get` once it has nearly all of them."""

    def stop(server, limit, number, *flags):
        held = proxy(server.address, limit)
        running = receiver.start("get", server.root, "--from", held.address, *flags)
        held.until_holding()
        seen = running.expect("progress", lambda line: line["bytes"] > limit * 0.99 - 2 * MEBIBYTE)
        return running, running.stop(number), seen

    return stop


def test_a_real_folder_and_a_2_gib_file_survive_a_kill(sender, receiver, stop_part_way):
    source = Path("source")
    write_noise(source / "video", 2048 * MEBIBYTE)
    run("cp", "-a", "/usr/include", source / "include")
    assert sum(1 for path in source.rglob("*") if path.is_file()) >= 10_000
    server = sender.serve(source)

    _, killed, seen = stop_part_way(server, 1200 * MEBIBYTE, signal.SIGKILL, "-o", "out")
    assert killed.code == -signal.SIGKILL
    assert not Path("out/video").exists(), "a file gets its name only when it is whole"
    done = receiver.get(server.root, server.address, "-o", "out")

    assert_same_tree(source, Path("out"))
    assert done["bytes"] == done["total_bytes"] == seen["total_bytes"]
    assert done["wire_bytes"] < done["bytes"] - seen["bytes"] + LOSS_BYTES
    assert max(sender.disk_bytes(), receiver.disk_bytes()) < done["bytes"] / 40, "no second copy"


def test_new_data_flows_before_any_check(sender, receiver, stop_part_way, proxy):
    server = sender.serve(write_noise(Path("source"), 2048 * MEBIBYTE))
    stop_part_way(server, 1843 * MEBIBYTE, signal.SIGKILL, "-o", "out")

    held = proxy(server.address, 8 * MEBIBYTE)
    again = receiver.start("get", server.root, "--from", held.address, "-o", "out")
    held.until_holding()
    assert again.status("rchar") < 64 * MEBIBYTE, "the earlier part has not been read"
    held.release()
    checking = again.expect("progress", lambda line: line["checked_bytes"])
    assert checking["phase"] == "checking"
    assert checking["checked_bytes"] < checking["bytes"]
    assert again.expect("done")["wire_bytes"] < 205 * MEBIBYTE + LOSS_BYTES
    assert_same_tree(Path("source"), Path("out"))


@pytest.fixture
def server(sender):
    for number in range(4):
        write_noise(Path(f"source/{number}"), 10 * MEBIBYTE, seed=number)
    return sender.serve("source")


@pytest.mark.parametrize("flag", ["-o", "--car"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_loses_nothing(sender, receiver, server, stop_part_way, flag, number):
    running, stopped, _ = stop_part_way(server, 25 * MEBIBYTE, number, flag, "out")
    first = running.expect("done")
    assert (stopped.code, first["status"]) == (130, "interrupted")
    assert "run the same command again" in stopped.stderr

    second = receiver.get(server.root, server.address, flag, "out")
    assert second["wire_bytes"] < (second["bytes"] - first["bytes"]) * 1.001
    assert second["blocks"] == 45
    sender.run("export", server.root, flag, "expected")
    assert_same_tree(Path("expected"), Path("out"))


def test_a_car_survives_kills_in_mid_block(receiver, server, stop_part_way):
    for _ in range(3):
        stop_part_way(server, 9 * MEBIBYTE, signal.SIGKILL, "--car", "out.car")
    assert not Path("out.car").exists()
    receiver.get(server.root, server.address, "--car", "out.car")
    assert len(car_cids(Path("out.car").read_bytes())) == 45
    assert receiver.get(server.root, server.address, "--car", "out.car")["wire_bytes"] == 0
    assert not list(Path().glob("*.part*"))


def test_a_lost_connection_fails_with_its_cause_and_keeps_what_came(receiver, server, proxy):
    held = proxy(server.address, 25 * MEBIBYTE)
    running = receiver.start(
        "get", server.root, "--from", held.address, "-o", "out", "--max-restarts", 0
    )
    running.expect("progress", lambda line: line["bytes"] > 24 * MEBIBYTE)
    held.cut()
    assert running.expect("done")["error"]["code"] == "disconnected"
    assert running.wait().code == 1
    assert receiver.get(server.root, server.address, "-o", "out")["wire_bytes"] < 16.1 * MEBIBYTE
    assert_same_tree(Path("source"), Path("out"))


def test_output_that_changed_meanwhile_is_mended(receiver, server, stop_part_way):
    running, _, _ = stop_part_way(server, 27 * MEBIBYTE, signal.SIGINT, "-o", "out")
    first = running.expect("done")
    Path("out/0").unlink()
    with next(Path("out").glob("2.*.part")).open("r+b") as part:
        part.seek(MEBIBYTE + 5)
        part.write(b"changed")

    second = receiver.get(server.root, server.address, "-o", "out")
    assert_same_tree(Path("source"), Path("out"))
    assert second["wire_bytes"] < second["bytes"] - first["bytes"] + 11.1 * MEBIBYTE


def test_a_finished_file_that_the_user_changed_needs_force(receiver, server):
    receiver.get(server.root, server.address, "-o", "out")
    Path("out/0").touch()
    Path("out/extra").write_text("mine")
    assert receiver.get(server.root, server.address, "-o", "out")["wire_bytes"] == 0
    with Path("out/1").open("r+b") as file:
        file.write(b"my edit")

    assert (
        receiver.get(server.root, server.address, "-o", "out", expect=1)["error"]["code"]
        == "exists"
    )
    assert Path("out/1").read_bytes().startswith(b"my edit")
    assert (
        receiver.get(server.root, server.address, "-o", "out", "--force")["wire_bytes"]
        < 1.1 * MEBIBYTE
    )
    Path("out/extra").unlink()
    assert_same_tree(Path("source"), Path("out"))
