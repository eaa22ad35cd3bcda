"""What the dashboard shows, in a real browser against a real daemon."""

import os
import re
import socket
from pathlib import Path

from playwright.sync_api import expect

from harness.admin import Admin
from harness.browser import button, open_view, row_of, sign_in, until_loaded
from harness.dags import MEBIBYTE, RAW, SHA2_256, Cid, varint, write_noise
from harness.programs import ADMIN, BINARIES, GATEWAY, Repo, run
from harness.scenes import FROZEN_CAUSE, start_trio

MARKUP = "<img src=x onerror=alert(1)><b>bold"
CODES = re.compile(r"\b[a-z]+_[a-z]+\b|Ongoing|PauseInitiator|TransferInitiated")


def test_it_tells_a_frozen_a_paused_and_a_healthy_peer_apart(page, inspect, new_repo):
    trio = start_trio(new_repo)
    expected = [
        (trio.frozen, "stalled", re.compile(FROZEN_CAUSE)),
        (trio.paused, "paused", "the peer has paused it"),
        (trio.healthy, "moving", "rate limit"),
    ]
    sign_in(page, trio.admin.url, trio.admin.token)
    assert trio.admin.token not in page.url
    for puller, condition, cause in expected:
        expect(row_of(page, puller.transfer).locator(".badge")).to_have_text(condition)
        expect(row_of(page, puller.transfer)).to_contain_text(cause)
    expect(row_of(page, trio.healthy.transfer)).to_contain_text(re.compile(r"/s, \d+ min.* left"))
    expect(row_of(page, trio.paused.transfer)).to_contain_text(re.compile(r"opened .* s ago"))
    expect(page.get_by_label("Throughput")).to_contain_text(re.compile(r"Sent[\d.]+ [KM]iB/s"))
    expect(page.get_by_label("Throughput")).to_contain_text(re.compile(r"(\d\d:\d\d:\d\d){3}"))
    expect(page.get_by_label("Unfinished")).to_contain_text("Moving1Waiting0Paused1Stalled1")
    assert not CODES.search(page.locator("main").inner_text())
    inspect("overview")

    page.get_by_role("link", name="Peers").click()
    for puller, condition, cause in expected:
        expect(row_of(page, puller.peer).locator(".badge")).to_have_text(condition)
        expect(row_of(page, puller.peer)).to_contain_text(cause)
    inspect("peers")
    row_of(page, trio.paused.peer).get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(trio.paused.peer)
    expect(page.get_by_label("Requests", exact=True)).to_contain_text("paused")
    assert not CODES.search(page.locator("main").inner_text())
    inspect("peer")
    row_of(page, trio.paused.transfer).get_by_role("link", name=trio.paused.transfer).click()
    expect(page.get_by_label("Timeline")).to_contain_text("Paused by the side that opened it")
    expect(page.get_by_label("Summary")).to_contain_text("with no progress, it fails in")
    assert not CODES.search(page.locator("main").inner_text())
    inspect("transfer")


def test_odd_names_are_distinct_in_order_and_in_their_cells(page, sender, receiver):
    shown_as = {
        MARKUP: MARKUP,
        "gnp.\u202eexe": r"gnp.\xe2\x80\xaeexe",
        "a1": "a1",
        "a\u200f1": r"a\xe2\x80\x8f1",
        "a\u200e1": r"a\xe2\x80\x8e1",
        "a\u061c1": r"a\xd8\x9c1",
        "a\u200b1": r"a\xe2\x80\x8b1",
        "a" + "\u0301" * 127: "a" + "\u0301" * 4 + r"\xcc\x81" * 123,
        os.fsdecode(b"a\xfe"): r"a\xfe",
        os.fsdecode(b"a\xff"): r"a\xff",
    }
    daemon = receiver.serve(*ADMIN)
    admin = Admin(daemon)
    for number, name in enumerate(shown_as):
        Path("names", name).mkdir(parents=True)
        Path("names", name, "file").write_text(str(number))
    root = receiver.run("add", "names").text
    listed = receiver.run("ls", root).text.splitlines()
    assert {line.split(maxsplit=3)[3] for line in listed} == set(shown_as.values())
    source = sender.serve(write_noise(Path("small"), 10))
    for name in shown_as:
        receiver.get(source.root, source.address, "-o", name)
        receiver.run("add", Path("names", name))

    sign_in(page, admin.url, admin.token)
    for view in ("/", "/shares?search=names/", f"/shares/{root}"):
        open_view(page, view)
        names = page.locator("td.what > .path, td.what > a > .path")
        assert sorted(names.all_inner_texts()) == sorted(shown_as.values())
        expect(page.locator("main img, main bdi *")).to_have_count(0)
        assert names.evaluate_all("""names => names.every(name => {
            const inner = name.getBoundingClientRect();
            const cell = name.closest("td").getBoundingClientRect();
            return inner.right <= cell.right + 1 && inner.bottom <= cell.bottom + 1;
        })""")
    page.get_by_role("link", name=r"a\xff").click()
    expect(page.get_by_label("Folders")).to_have_text(r"names / a\xff")
    expect(row_of(page, "file")).to_be_visible()

    # Unless each is isolated, these two folders change places.
    Path("\u05d0/\u05d1").mkdir(parents=True)
    receiver.run("add", "\u05d0/\u05d1")
    open_view(page, "/shares?search=\u05d0")
    first, second = (one.bounding_box() for one in page.locator(".under bdi").all()[-2:])
    assert (first["y"], first["x"]) < (second["y"], second["x"])


def test_a_peer_that_has_left_keeps_its_totals(page, sender, receiver):
    server = sender.serve(write_noise(Path("data"), 3 * MEBIBYTE), *ADMIN)
    admin = Admin(server)
    peer = receiver.run("id").text
    for copy in ("first", "second"):
        receiver.get(server.root, server.address, "-o", copy)
        Path(copy).unlink()
    admin.until("peers", lambda answer: not answer["peers"])
    sign_in(page, admin.url, admin.token)
    open_view(page, "/peers")
    expect(row_of(page, peer)).to_contain_text(re.compile(r"not connected.*\d s ago6\.0 MiB"))
    open_view(page, f"/peers/{peer.upper()}")
    expect(page.get_by_label("Summary")).to_contain_text(re.compile(r"heard\d+ s ago.*6\.0 MiB"))
    assert "no; last heard" in sender.run("peers", peer).text


def test_a_peer_that_asks_for_long_cids_does_not_hide_the_transfers(page, sender, receiver):
    server = sender.serve(*ADMIN)
    for number in range(6):
        cid = Cid(b"".join(map(varint, (1, RAW, SHA2_256, 2000))) + bytes([number]) * 2000)
        words = ["--protocol", "data-transfer", "--car", f"{number}.car"]
        receiver.get(str(cid), server.address, *words, expect=1)
    admin = Admin(server)
    sign_in(page, admin.url, admin.token)
    expect(page.locator("table.transfers tbody tr")).to_have_count(6)


def test_what_is_not_there_gets_a_sentence(page, inspect, sender, receiver):
    admin = Admin(receiver.serve(*ADMIN))
    source = sender.serve(write_noise(Path("data"), 10), *GATEWAY)
    sign_in(page, admin.url, admin.token)
    for view, sentence in [
        ("/", "There are no transfers yet. Start one with Fetch"),
        ("/shares", "Add a path to begin"),
        ("/peers", "No peer has connected yet"),
        ("/transfers/abc%", "This node has no transfer abc%. It may have been pruned"),
        ("/peers/nobody", "'nobody' is not a peer ID"),
        (f"/peers/{source.ready['peer']}", "This node has no record of the peer"),
        (f"/shares/{source.root}", "It may have been removed"),
    ]:
        open_view(page, view)
        expect(page.get_by_text(sentence)).to_be_visible()
    expect(page.get_by_label("Summary")).to_be_hidden()
    inspect("nothing")

    gateway = source.ready["gateway"]
    receiver.get(source.root, gateway, "-o", "copy")
    transfer = receiver.transfers()[0]["id"]
    open_view(page, f"/?id={transfer.upper()}")
    expect(row_of(page, transfer)).to_contain_text(f"get from {gateway}")
    expect(row_of(page, transfer).get_by_role("link")).to_have_count(1)
    open_view(page, f"/transfers/{transfer.upper()}")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Transfer {transfer}")


def test_it_asks_for_the_token_and_follows_the_theme(page, inspect, receiver):
    admin = Admin(receiver.serve(*ADMIN))
    refusal = page.get_by_text("That token was refused.")
    assert page.goto(admin.url).status == 401
    expect(page.get_by_role("dialog")).to_be_visible()
    expect(refusal).to_be_hidden()
    for ending in ("…", "%"):
        page.goto("about:blank")
        page.goto(f"{admin.url}/#token={admin.token[:20]}{ending}")
        expect(refusal).to_be_visible()
    inspect("sign-in")
    page.get_by_role("dialog").get_by_label("Admin token").fill(admin.token)
    page.keyboard.press("Enter")
    expect(page.locator("#link")).to_have_text("live")

    light, dark = "rgb(244, 246, 249)", "rgb(14, 19, 27)"
    expect(page.locator("body")).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", dark)
    button(page, "Light theme").click()
    expect(page.locator("body")).to_have_css("background-color", light)


def test_12500_transfers_are_paged_and_the_view_is_in_the_url(page, cleanup):
    refusing = cleanup.enter_context(socket.socket())
    refusing.bind(("127.0.0.1", 0))
    run(BINARIES / "library_bench", "journal", ".", refusing.getsockname()[1])
    admin = Admin(Repo(Path("stuck"), cleanup).serve(*ADMIN, "--log-level", "off"))
    sign_in(page, admin.url, admin.token)
    expect(page.get_by_text(re.compile("^1.50 of 12,500$"))).to_be_visible()
    expect(page.locator("tbody tr")).to_have_count(50)
    expect(page.get_by_label("Unfinished")).to_contain_text("Transfers12,500")

    button(page, "Stalled").click()
    page.get_by_role("searchbox").fill("0000000000")
    expect(page.get_by_text(re.compile("^1.50 of 256$"))).to_be_visible()
    button(page, "Last").click()
    row_of(page, "000000000000").get_by_role("link", name="000000000000").click()
    expect(page.get_by_label("Timeline")).to_contain_text("Connection refused")
    for come_back in (page.go_back, page.reload):
        come_back()
        until_loaded(page)
        expect(page.get_by_text(re.compile("^251.256 of 256$"))).to_be_visible()
        expect(button(page, "Stalled")).to_have_attribute("aria-pressed", "true")
        expect(page.get_by_role("searchbox")).to_have_value("0000000000")
