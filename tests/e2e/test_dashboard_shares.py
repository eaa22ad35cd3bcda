"""Sharing from the dashboard. What it offers to copy is run in a shell, as a user would."""

import os
import re
from pathlib import Path

from playwright.sync_api import expect

from harness.admin import Admin
from harness.browser import button, open_view, row_of, sign_in
from harness.dags import MEBIBYTE, Dag, write_noise
from harness.programs import ADMIN, BINARIES, assert_same_tree, run

FOLDER = "Ada's $(touch owned) photos"


def copy(page, control):
    page.evaluate("navigator.clipboard.writeText('')")
    control.click()
    while not (text := page.evaluate("navigator.clipboard.readText()")):
        pass
    return text


def run_in(folder, command, **options):
    Path(folder).mkdir()
    path = f"{BINARIES}:{os.environ['PATH']}"
    variables = {"PATH": path, "DAGFERRY_REPO": str(Path(f"{folder}.repo").resolve())}
    return run("bash", "-c", command, cwd=folder, env=variables, **options)


def submit(page, opener, confirm, **fields):
    button(page, opener).click()
    dialog = page.get_by_role("dialog")
    for label, value in fields.items():
        dialog.get_by_label(label, exact=True).fill(str(value))
    button(dialog, confirm).click()
    return dialog


def test_add_browse_copy_grant_revoke_and_remove(page, inspect, sender):
    write_noise(Path(FOLDER, "2026/june.raw"), 3 * MEBIBYTE)
    Path(FOLDER, "notes.txt").write_text("hello")
    admin = Admin(sender.serve(*ADMIN))
    sign_in(page, admin.url, admin.token)
    page.get_by_role("link", name="Shares").click()
    dialog = submit(page, "Add a path", "Add", Path=Path("absent").resolve())
    expect(dialog.get_by_role("alert")).to_contain_text("No such file or directory")
    inspect("add")
    dialog.get_by_label("Path").fill(str(Path(FOLDER).resolve()))
    page.keyboard.press("Enter")
    page.mouse.move(0, 0)
    root = sender.run("add", FOLDER, "--only-hash").text
    expect(row_of(page, root)).to_contain_text("anyone who reaches this node")
    inspect("shares")

    run_in("by-command", copy(page, button(page, f"Copy command for {FOLDER}")))
    assert_same_tree(Path(FOLDER), Path("by-command", FOLDER))
    assert os.listdir("by-command") == [FOLDER]
    row_of(page, root).get_by_role("link").click()
    open_ticket = copy(page, button(page, "Copy the ticket"))
    run_in("by-ticket", open_ticket)
    assert_same_tree(Path(FOLDER), Path("by-ticket", FOLDER))
    expect(row_of(page, "notes.txt")).to_contain_text("5 B")
    expect(row_of(page, "2026")).to_contain_text("folder3.0 MiB")
    inspect("share")
    page.get_by_role("link", name="2026", exact=True).click()
    expect(row_of(page, "june.raw")).to_contain_text("file3.0 MiB")

    dialog = submit(page, "Grant access", "Grant", Label="bob")
    granted = copy(page, button(dialog, "Copy the ticket"))
    expect(dialog).to_contain_text(re.compile(r"bafy\w+ was being served openly"))
    inspect("ticket")
    button(dialog, "Done").click()
    expect(page.get_by_label("Summary")).to_contain_text("the holders of bob")
    run_in("by-grant", granted)
    assert_same_tree(Path(FOLDER), Path("by-grant", FOLDER))
    run_in("stranger", open_ticket, expect=1)
    submit(page, "Revoke bob", "Revoke")
    expect(page.get_by_label("Summary")).to_contain_text("it is private and has no grant")
    run_in("revoked", granted, expect=1)

    submit(page, f"Remove {FOLDER}", "Remove")
    expect(page.get_by_text("Add a path to begin")).to_be_visible()
    assert (sender.run("ls").text, Path(FOLDER, "notes.txt").read_text()) == ("", "hello")


def test_links_with_one_name_each_have_a_row(page, sender):
    dag = Dag()
    root = dag.node(b"", [(b"", dag.add(data)) for data in (b"a", b"bc")])
    sender.run("add", dag.car(Path("links.car"), root))
    admin = Admin(sender.serve(*ADMIN))
    sign_in(page, admin.url, admin.token)
    open_view(page, f"/shares/{root}")
    expect(page.locator("table.entries tbody tr")).to_contain_text(["1 B", "2 B"])


def test_names_a_search_a_fetch_and_the_nodes_health(page, inspect, sender, receiver):
    for version in range(2):
        write_noise(Path("survey/table"), 1000, version)
        receiver.run("add", "survey", "--name", "survey", "--versions", "2")
    receiver.run("add", write_noise(Path("other"), 1000, 7))
    daemon = receiver.serve(*ADMIN)
    admin = Admin(daemon)
    sign_in(page, admin.url, admin.token)
    open_view(page, "/shares")
    expect(page.locator("tbody tr")).to_have_count(2)
    page.get_by_role("searchbox").fill("SURVEY")
    expect(page.locator("tbody tr")).to_have_text([re.compile(r"@survey version 2.*20\d\d")])
    run_in("mirror", copy(page, button(page, "Copy command for @survey")))
    assert_same_tree(Path("survey"), Path("mirror/survey"))
    page.get_by_role("link", name="@survey").click()
    expect(page.get_by_label("Versions")).to_contain_text(re.compile("Version 2.*Version 1"))
    inspect("name")

    source = sender.serve(write_noise(Path("data"), MEBIBYTE, 9))
    ticket = sender.run("access", "grant", source.root, "--label", "us").text
    open_view(page, "/")
    dialog = submit(page, "Fetch", "Start fetching", What=ticket[:-9], To=Path("copy").resolve())
    expect(dialog.get_by_role("alert")).to_contain_text("ticket")
    inspect("fetch")
    dialog.get_by_label("What").fill(ticket)
    page.keyboard.press("Enter")
    expect(page.locator(".title .badge")).to_have_text("completed")
    assert_same_tree(Path("data"), Path("copy"))

    page.get_by_role("link", name="Node").click()
    expect(page.get_by_label("Addresses")).to_contain_text(f"{daemon.address}This machine only")
    expect(page.get_by_label("Doctor")).to_contain_text("All was well")
    Path("other").write_text("changed")
    button(page, "Check again").click()
    expect(page.get_by_label("Doctor")).to_contain_text(re.compile("2 findings.*other.*To do"))
    inspect("node")
