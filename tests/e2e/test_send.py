"""`send`, and tickets as people paste them."""

import os
import signal
import textwrap
from pathlib import Path

import pytest

from harness import tickets
from harness.dags import MEBIBYTE, write_noise
from harness.programs import DAGFERRY, LOOPBACK, assert_same_tree


@pytest.fixture
def photos(cleanup):
    write_noise(Path("far/photos/2026/first.jpg"), 1000)
    Path("far/photos/notes").write_text("sunny")
    return Path("far/photos")


def send(repo, *words, listen=LOOPBACK):
    return repo.start("send", "--listen", listen, *words).until_ready()


def test_it_ends_only_when_a_receiver_has_all_of_it(sender, receiver, new_repo, photos):
    Path("other").write_text("added before")
    other = sender.run("add", "other").text
    sending = send(sender, photos)
    ticket = sending.ready["ticket"]
    for cid in (other, sending.ready["root"]):
        assert new_repo().get(cid, sending.address, expect=1)["error"]["code"] == "rejected"
    secret = dict(tickets.fields_of(ticket))[tickets.SECRET].decode()
    holder = {**os.environ, "DAGFERRY_TOKEN": secret}
    assert new_repo().get(other, sending.address, env=holder, expect=1)["blocks"] == 0
    assert "the same already" in sender.run("send", photos, expect=1).stderr

    assert [one["name"] for one in receiver.run("ls", ticket, "--json").lines] == ["2026", "notes"]
    receiver.run("get", f"{ticket}/2026")
    assert_same_tree(photos / "2026", Path("2026"))
    assert "dagferry:" not in receiver.run("get", ticket).stderr
    assert_same_tree(photos, Path("photos"))
    assert sending.expect("received")["peer"] == receiver.run("id").text
    assert sending.expect("done")["status"] == "completed"
    assert sending.wait().code == 0
    assert sender.run("access", "list", "--json").lines == []
    assert sender.transfers()[-1]["status"] == "Completed"


def test_either_side_can_stop_and_the_same_ticket_continues(sender, receiver):
    data = write_noise(Path("far/data"), 24 * MEBIBYTE)
    first = send(sender, data)
    ticket = first.ready["ticket"]
    slow = receiver.start("get", ticket, "--limit-rate", "4MiB")
    slow.expect("progress", lambda line: line["bytes"])
    first.expect("progress", lambda line: line["bytes"])
    slow.stop(signal.SIGKILL)
    assert first.stop().code == 130

    second = send(sender, data, listen=first.address.partition("/p2p")[0])
    assert second.ready["ticket"] == ticket
    receiver.run("get", ticket)
    assert_same_tree(data, Path("data"))
    assert second.wait().code == 0


def test_a_receiver_waits_for_a_sender_that_was_stopped(sender, receiver):
    data = write_noise(Path("far/data"), 24 * MEBIBYTE)
    first = send(sender, data)
    getting = receiver.start(
        "get", first.ready["ticket"], "--limit-rate", "12MiB", "--restart-backoff", "200ms"
    )
    getting.expect("progress", lambda line: line["bytes"])
    first.stop()
    second = send(sender, data, listen=first.address.partition("/p2p")[0])
    done = getting.expect("done")
    assert (done["status"], done["restarts"] > 0) == ("completed", True)
    assert second.wait().code == 0


def test_its_port_is_the_same_again(in_namespace, photos):
    ready = in_namespace(f"""
        for _ in 1 2; do
            exec 3< <(exec {DAGFERRY} --repo sender --json send {photos})
            head -1 <&3
            kill $! && wait $! || true
        done
    """).lines
    assert ready[0]["ticket"] == ready[1]["ticket"]


def test_beside_a_serve_and_with_keep(sender, receiver, new_repo, photos):
    Path("tokens").write_text("for-the-open-roots")
    first = send(sender, photos, "--keep")
    server = sender.serve("--token-file", "tokens")
    ticket = first.ready["ticket"]
    for name in ("one", "two"):
        new_repo().run("get", ticket, "-o", name)
        first.expect("received")
    assert first.stop().code == 0

    # The serve has taken the repo over, and does not honour the ticket by itself.
    sender.run("id")
    assert receiver.run("get", ticket, "--json", expect=1).done["blocks"] == 0
    second = send(sender, photos)
    receiver.run("get", second.ready["ticket"])
    assert_same_tree(photos, Path("photos"))
    assert second.wait().code == 0
    assert server.process.poll() is None


def test_it_goes_on_when_the_serve_that_ran_it_stops(sender, receiver, photos):
    server = sender.serve()
    sending = sender.start("send", photos).until_ready()
    assert sending.address == server.address
    server.stop()
    while receiver.run("id", sending.address, expect=None).code != 0:
        assert sending.process.poll() is None
    receiver.run("get", sending.ready["ticket"])
    assert sending.wait().code == 0


def test_one_repo_can_be_both_sides_and_a_send_can_be_revoked(sender, photos):
    sending = send(sender, photos)
    sender.run("get", sending.ready["ticket"])
    assert_same_tree(photos, Path("photos"))
    assert sending.wait().code == 0
    sending = send(sender, photos)
    sender.run("access", "revoke", sender.run("access", "--json").done["label"])
    assert "was revoked" in sending.expect("error")["error"]["message"]


def test_a_ticket_survives_an_email_and_a_damaged_one_is_not_repeated(sender, receiver, photos):
    ticket = send(sender, photos, "--keep").ready["ticket"]
    wrapped = "\r\n> ".join(textwrap.wrap(ticket, 72))
    for text in (f" {ticket}\n", f"\u201c{ticket}\u201d.", wrapped, f"<{ticket.upper()}/2026>"):
        assert receiver.run("ls", text).text
    mistyped = ticket[:50] + ("a" if ticket[50] != "a" else "b") + ticket[51:]
    for words, said in (
        *((["get", text], "mistyped or cut") for text in (mistyped, ticket[:-9], ticket[3:])),
        (["get", ticket[:72], ticket[72:]], "mistyped or cut"),
        (["get", tickets.ticket_of(tickets.fields_of(ticket), version=2)], "newer dagferry"),
        (["get", ticket, "--from", "http://127.0.0.1:1"], "not for a gateway"),
        (["export", ticket, "-o", "x"], "not a ticket"),
        ([ticket], "goes right after"),
        (["add", ticket], "goes right after"),
        (["ls", "--from", ticket], "goes right after"),
        (["ls", f"--from={ticket}"], "goes right after"),
        (["get", ticket, f"-o{ticket}"], "goes right after"),
        (["transfers", ticket], "goes right after"),
        (["add", ticket[:-9]], "goes right after"),
        (["ls", f"--from={mistyped}"], "goes right after"),
    ):
        refusal = receiver.run(*words, expect=2).stderr
        assert said in refusal
        assert ticket[12:30] not in refusal


def test_a_ticket_cannot_choose_a_hidden_or_outside_path(sender, receiver, photos):
    fields = tickets.fields_of(send(sender, photos, "--keep").ready["ticket"])
    Path("link").symlink_to("far")
    for name in (b"../out", bytes(Path("out").resolve()), b".profile", b"..", b"a\x1b[2J", b"link"):
        hostile = tickets.ticket_of([*fields, (tickets.FILE_NAME, name)])
        assert "name it with -o" in receiver.run("get", hostile, expect=2).stderr
    receiver.run("get", hostile, "-o", "mine")
    assert_same_tree(photos, Path("mine"))


def test_a_ticket_may_carry_what_later_releases_add(sender, receiver, photos):
    fields = tickets.fields_of(send(sender, photos, "--keep").ready["ticket"])
    webrtc = bytes.fromhex("047f000001 91020001 9802")
    later = [(tickets.ADDRESS, webrtc), (tickets.ADDRESS, b"\xff\x7f"), (99, b"new"), *fields]
    assert receiver.run("ls", tickets.ticket_of(later)).text
    named = [(tickets.NAME, b"photos") if one[0] == tickets.ROOT else one for one in fields]
    assert "has no @photos" in receiver.run("get", tickets.ticket_of(named), expect=1).stderr
