"""Steering transfers from the dashboard, also while the daemon is away."""

import re
import signal
from dataclasses import dataclass
from pathlib import Path

import pytest
from playwright.sync_api import expect

from harness.admin import Admin
from harness.browser import button, row_of, sign_in
from harness.dags import MEBIBYTE, write_noise
from harness.programs import ADMIN, Background


@dataclass
class Scene:
    source: Background
    daemon: Background
    admin: Admin
    transfer: str = ""

    def start_fetch(self, output):
        body = {"direction": "pull", "root": self.source.root, "addresses": [self.source.address]}
        return self.admin.post("transfers", body | {"output": str(Path(output).resolve())}, 201)[
            "id"
        ]

    def events(self):
        return [one["event"] for one in self.admin.get(f"transfers/{self.transfer}")["timeline"]]


@pytest.fixture
def scene(page, sender, receiver):
    """The page shows a daemon with one slow fetch."""
    source = sender.serve(write_noise(Path("data"), 128 * MEBIBYTE), "--limit-rate", "1MiB")
    daemon = receiver.serve(*ADMIN)
    made = Scene(source, daemon, Admin(daemon))
    made.transfer = made.start_fetch("copy")
    sign_in(page, made.admin.url, made.admin.token)
    expect(row_of(page, made.transfer).locator(".badge")).to_have_text("moving")
    return made


def test_pause_resume_and_cancel_by_keyboard(page, scene, sender):
    row = row_of(page, scene.transfer)
    pause = button(page, f"Pause {scene.transfer}")
    for _ in range(30):
        if not pause.evaluate("button => button === document.activeElement"):
            page.keyboard.press("Tab")
    expect(pause).to_be_focused()
    page.keyboard.press("Enter")
    expect(row.locator(".badge")).to_have_text("paused")
    sender.until_transfer(lambda one: one["waiting_on"] == "peer_pause")
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(row.locator(".badge")).to_have_text("moving")

    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("dialog")).to_contain_text(f"Cancel transfer {scene.transfer}?")
    page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_have_count(1)
    expect(button(page, f"Cancel {scene.transfer}")).to_be_focused()
    assert "Cancel" not in scene.events()
    page.keyboard.press("Enter")
    expect(button(page, "Keep it")).to_be_focused()
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(row.locator(".badge")).to_have_text("cancelled")
    expect(row.get_by_role("link", name=scene.transfer)).to_be_focused()
    assert sender.until_transfer(lambda one: one["finished"])["status"] == "Cancelled"

    button(page, "Prune").click()
    page.get_by_label("Which").select_option("Cancelled")
    button(page.get_by_role("dialog"), "Prune").click()
    expect(page.get_by_text("Pruned 1 transfer.")).to_be_visible()
    assert scene.admin.get("transfers")["total"] == 0


def test_a_second_click_and_a_new_transfer_do_not_change_what_is_paused(page, scene):
    pause = button(page, f"Pause {scene.transfer}")
    pause.hover()
    place = pause.bounding_box()
    newer = scene.start_fetch("second")
    expect(button(page, "Show new rows")).to_be_visible()
    assert pause.bounding_box() == place
    middle = (place["x"] + place["width"] / 2, place["y"] + place["height"] / 2)
    page.mouse.dblclick(*middle)
    expect(row_of(page, scene.transfer).locator(".badge")).to_have_text("paused")
    page.mouse.click(*middle)
    assert pause.bounding_box() == place

    page.mouse.move(0, 0)
    expect(row_of(page, newer)).to_be_visible()
    assert [one for one in scene.events() if "Initiator" in one] == ["PauseInitiator"]
    assert scene.admin.get(f"transfers/{newer}")["condition"] != "paused"

    page.keyboard.press("Tab")
    resume = button(page, f"Resume {scene.transfer}")
    expect(resume).to_be_focused()
    place = resume.bounding_box()
    newest = scene.start_fetch("third")
    expect(button(page, "Show new rows")).to_be_visible()
    assert resume.bounding_box() == place
    button(page, "Show new rows").click()
    expect(row_of(page, newest)).to_be_visible()


def test_a_row_has_its_name_condition_and_controls_in_view_together(page, scene):
    scene.admin.post(f"transfers/{scene.transfer}/pause")
    row = row_of(page, scene.transfer)
    expect(row.locator(".badge")).to_have_text("paused")
    width = min(page.viewport_size["width"], 900)
    page.set_viewport_size({"width": width, "height": 800})
    row.evaluate("row => row.scrollIntoView({block: 'center'})")
    controls = row.get_by_role("button").all()
    assert len(controls) == 4
    for part in (row.get_by_text("copy"), row.locator(".badge"), *controls):
        expect(part).to_be_in_viewport(ratio=1)
    for control in controls:
        assert min(control.bounding_box()[side] for side in ("width", "height")) >= 44


def test_a_frozen_daemon_is_noticed_and_leaves_a_gap(page, inspect, scene):
    curves = page.get_by_label("Throughput").locator(".line.second")
    expect(curves).not_to_have_count(0)
    scene.daemon.process.send_signal(signal.SIGSTOP)
    notice = page.get_by_role("alert").filter(has_text="The daemon does not answer")
    expect(notice).to_contain_text(re.compile(r"What you see is from \d\d:\d\d:\d\d"))
    before = curves.count()
    for end in ("0", "document.body.scrollHeight"):
        page.evaluate(f"scrollTo(0, {end})")
        expect(notice).to_be_in_viewport(ratio=1)
    expect(page.locator("#link")).to_have_text("disconnected")
    badge = row_of(page, scene.transfer).locator(".badge")
    assert badge.evaluate("one => getComputedStyle(one, '::before').content") == '"was "'
    pause = button(page, f"Pause {scene.transfer}")
    expect(pause).to_be_disabled()
    pause.click(force=True)
    inspect("frozen")

    scene.daemon.process.send_signal(signal.SIGCONT)
    expect(notice).to_be_hidden()
    expect(pause).to_be_enabled()
    expect(curves.nth(before)).to_be_attached()
    assert "PauseInitiator" not in scene.events()


def test_an_action_that_fails_says_so(page, inspect, scene, proxy):
    tunnel = proxy(scene.admin.url)
    sign_in(page, tunnel.address, scene.admin.token)
    page.route("**/pause", lambda route: route.abort())
    button(page, f"Pause {scene.transfer}").click()
    failure = page.get_by_role("alert").filter(has_text=f"“Pause {scene.transfer}” failed")
    expect(failure).to_contain_text("the daemon did not answer")
    expect(failure).to_be_in_viewport()
    button(failure, "Dismiss").click()

    # A tunnel that dies silently loses the stream, and the page opens another.
    tunnel.mute(server=True)
    page.wait_for_selector("#link:text('disconnected')")
    tunnel.cut()

    button(page, f"Cancel {scene.transfer}").click()
    dialog = page.get_by_role("dialog")
    scene.admin.post(f"transfers/{scene.transfer}/cancel")
    button(dialog, "Cancel transfer").click()
    expect(dialog.get_by_role("alert")).to_contain_text("has finished")
    scene.daemon.stop()
    expect(dialog).to_contain_text("The daemon does not answer")
    expect(button(dialog, "Cancel transfer")).to_be_disabled()
    inspect("cancel")
