"""The dashboard, in a real browser against a real daemon."""

import os
import re
import socket
from pathlib import Path

import pytest
from playwright.sync_api import expect

from harness.admin import Admin
from harness.browser import open_browser
from harness.dags import MEBIBYTE, write_noise
from harness.programs import ADMIN, BINARIES, Repo, run
from harness.scenes import FROZEN_CAUSE, start_trio

MARKUP = "<img src=x onerror=alert(1)><b>bold"


@pytest.fixture
def page(chromium, cleanup):
    """Fails the test if the page throws, breaks its own policy or asks another site."""
    opened = cleanup.enter_context(open_browser(chromium))
    troubles = []
    opened.on("pageerror", lambda error: troubles.append(error))
    opened.on("dialog", lambda dialog: troubles.append(dialog.message))
    opened.on("console", lambda line: "Policy" in line.text and troubles.append(line.text))
    opened.on("request", lambda one: "//127.0.0.1:" in one.url or troubles.append(one.url))
    yield opened
    assert troubles == []


def sign_in(page, admin):
    page.goto(f"{admin.url}/#token={admin.token}")
    expect(page.get_by_role("status")).to_have_text("live")


def row_of(page, key):
    return page.locator(f"tr[data-key='{key}']")


def keep_screenshot(page, name):
    if folder := os.environ.get("DAGFERRY_SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png", full_page=True)


def test_it_tells_a_frozen_a_paused_and_a_healthy_peer_apart(page, new_repo):
    trio = start_trio(new_repo)
    expected = [
        (trio.frozen, "stalled", re.compile(FROZEN_CAUSE)),
        (trio.paused, "paused", "the peer has paused it"),
        (trio.healthy, "moving", "rate limit"),
    ]
    sign_in(page, trio.admin)
    assert trio.admin.token not in page.url
    for puller, condition, cause in expected:
        expect(row_of(page, puller.transfer).locator(".badge")).to_have_text(condition)
        expect(row_of(page, puller.transfer)).to_contain_text(cause)
    expect(page.get_by_label("Throughput")).to_contain_text(re.compile(r"Sent[\d.]+ [KM]iB/s"))
    expect(page.get_by_label("Channels by status")).to_contain_text("Ongoing3")
    keep_screenshot(page, "overview")
    page.get_by_role("button", name="Stalled", exact=True).click()
    expect(page.locator("tbody tr")).to_have_count(1)

    page.get_by_role("link", name="Peers").click()
    for puller, condition, cause in expected:
        expect(row_of(page, puller.peer).locator(".badge")).to_have_text(condition)
        expect(row_of(page, puller.peer)).to_contain_text(cause)
    keep_screenshot(page, "peers")
    row_of(page, trio.paused.peer).get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(trio.paused.peer)
    expect(page.get_by_label("Requests", exact=True)).to_contain_text("paused")
    keep_screenshot(page, "peer")
    row_of(page, trio.paused.transfer).get_by_role("link", name=trio.paused.transfer).click()
    expect(page.get_by_label("Timeline")).to_contain_text("PauseInitiator")
    expect(page.get_by_label("Summary")).to_contain_text("with no progress, it fails in")
    keep_screenshot(page, "transfer")


def test_watch_pause_resume_and_cancel_by_keyboard(page, sender, receiver):
    server = sender.serve(write_noise(Path("data"), 256 * MEBIBYTE), "--limit-rate", "1MiB")
    sign_in(page, Admin(receiver.serve(*ADMIN)))
    expect(page.get_by_text("No transfer matches.")).to_be_visible()
    transfer = receiver.run(
        "get", server.root, "--from", server.address, "-o", "copy", "--detach"
    ).text
    row = row_of(page, transfer)
    expect(row).to_contain_text(re.compile(r"MiB of 256\.0 MiB"))

    pause = page.get_by_role("button", name=f"Pause {transfer}")
    for _ in range(30):
        if not pause.evaluate("button => button === document.activeElement"):
            page.keyboard.press("Tab")
    expect(pause).to_be_focused()
    page.keyboard.press("Enter")
    expect(row.locator(".badge")).to_have_text("paused")
    sender.until_transfer(lambda one: one["waiting_on"] == "peer_pause")
    paused_at = receiver.transfers()[0]["bytes"]

    expect(page.get_by_role("button", name=f"Resume {transfer}")).to_be_focused()
    page.keyboard.press("Enter")
    expect(row.locator(".badge")).to_have_text("moving")
    receiver.until_transfer(lambda one: one["bytes"] > paused_at + 3 * MEBIBYTE)

    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("dialog")).to_contain_text(f"Cancel transfer {transfer}?")
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name=f"Cancel {transfer}")).to_be_focused()
    assert receiver.transfers()[0]["status"] == "Ongoing"
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Keep it")).to_be_focused()
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(row.locator(".badge")).to_have_text("cancelled")
    assert sender.until_transfer(lambda one: one["finished"])["status"] == "Cancelled"


def test_a_name_made_of_markup_stays_text(page, sender, receiver):
    Path(MARKUP).write_text("x")
    Path("gnp.\u202eexe").write_text("y")
    server = receiver.serve(*ADMIN, "--accept-push", "any", "--inbox", "inbox")
    for name in (MARKUP, "gnp.\u202eexe"):
        sender.push(name, server.address)
    sign_in(page, Admin(server))
    expect(page.get_by_label("Transfers")).to_contain_text("gnp.\\u202eexe")
    for place in ("#/", f"#/transfers/{receiver.transfers()[0]['id']}", "#/roots"):
        page.goto(f"{server.ready['admin']['url']}/{place}")
        expect(page.locator("main")).to_contain_text(MARKUP)
        expect(page.locator("main img, main bdi *")).to_have_count(0)


def test_it_asks_for_the_token_follows_the_theme_and_shows_a_lost_daemon(page, receiver):
    daemon = receiver.serve(*ADMIN)
    admin = Admin(daemon)
    assert page.goto(admin.url).status == 401
    for token in ("wrong", admin.token):
        page.get_by_role("dialog").get_by_label("Admin token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_text("That token was refused.")).to_be_visible(visible=token == "wrong")
    expect(page.get_by_role("status")).to_have_text("live")

    light, dark = "rgb(244, 246, 249)", "rgb(14, 19, 27)"
    expect(page.locator("body")).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", dark)
    page.get_by_role("button", name="Light theme").click()
    expect(page.locator("body")).to_have_css("background-color", light)
    daemon.stop()
    expect(page.get_by_role("status")).to_have_text("disconnected")


def test_12500_transfers_are_shown_a_page_at_a_time(page, cleanup):
    refusing = cleanup.enter_context(socket.socket())
    refusing.bind(("127.0.0.1", 0))
    run(BINARIES / "library_bench", "journal", ".", refusing.getsockname()[1])
    sign_in(page, Admin(Repo(Path("stuck"), cleanup).serve(*ADMIN, "--log-level", "off")))
    expect(page.get_by_text(re.compile("^1.50 of 12,500$"))).to_be_visible()
    expect(page.locator("tbody tr")).to_have_count(50)
    expect(page.get_by_label("Channels by status")).to_contain_text("Channels12,500")
    keep_screenshot(page, "crowd")
    page.get_by_role("button", name="Last").click()
    expect(row_of(page, "000000000000")).to_contain_text("Connection refused")
    page.get_by_role("searchbox").fill("0000000030d")
    expect(page.locator("tbody tr")).to_have_count(4)
