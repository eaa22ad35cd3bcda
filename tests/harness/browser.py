"""Headless Chromium, which talks to loopback only."""

from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Locator, Page, expect, sync_playwright

from harness.programs import PATIENCE_SECONDS

DESKTOP_WIDTH = 1280
PHONE_WIDTH = 390
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def open_browser(program: str, width: int = DESKTOP_WIDTH) -> Iterator[Page]:
    milliseconds = PATIENCE_SECONDS * 1000 / 2
    expect.set_options(timeout=milliseconds)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=OFFLINE)
        page = browser.new_page(
            viewport={"width": width, "height": 800},
            color_scheme="light",
            locale="en-GB",
            permissions=["clipboard-read", "clipboard-write"],
        )
        page.set_default_timeout(milliseconds)
        yield page
        browser.close()


def sign_in(page: Page, url: str, token: str) -> None:
    page.goto(f"{url}/#token={token}")
    expect(page.locator("#link")).to_have_text("live")


def open_view(page: Page, view: str) -> None:
    page.goto(f"{page.url.partition('#')[0]}#{view}")
    until_loaded(page)


def until_loaded(page: Page) -> None:
    # A new view marks itself as busy only once the browser has told it of the new address.
    page.evaluate("new Promise(requestAnimationFrame)")
    expect(page.locator("main")).not_to_have_attribute("aria-busy", "true")


def row_of(page: Page, key: str) -> Locator:
    return page.locator(f"tr[data-key='{key}']")


def button(within: Page | Locator, name: str) -> Locator:
    return within.get_by_role("button", name=name, exact=True)
