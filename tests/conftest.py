import itertools
import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness.browser import DESKTOP_WIDTH, PHONE_WIDTH, open_browser
from harness.fleet import Bucket, Fleet
from harness.gateway import MockGateway
from harness.kubo import Kubo
from harness.namespace import UNSHARE
from harness.programs import ROOT, GoPeer, Repo, run
from harness.proxy import Proxy

# Each needs a whole build, so only scripts/compare-release and scripts/check-installs run them.
collect_ignore = ["release", "installs"]


def pytest_collection_modifyitems(items):
    """Tests with a time limit of their own are the long ones, and so start first."""
    items.sort(key=lambda item: item.get_closest_marker("timeout") is None)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and "CI" in os.environ:
        report.outcome = "failed"
        report.longrepr = f"a skip is a failure in CI: {report.longrepr}"


@pytest.fixture
def cleanup(tmp_path, monkeypatch):
    """Each test works in its own folder, which goes afterwards: some fill gigabytes."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, tmp_path, ignore_errors=True)
        yield stack


@pytest.fixture
def new_repo(tmp_path, cleanup):
    numbers = itertools.count()
    return lambda: Repo(tmp_path / f"repo{next(numbers)}", cleanup)


@pytest.fixture
def sender(new_repo):
    return new_repo()


@pytest.fixture
def receiver(new_repo):
    return new_repo()


@pytest.fixture
def proxy(cleanup):
    return lambda *arguments, **options: cleanup.enter_context(Proxy(*arguments, **options))


@pytest.fixture
def mock_gateway(cleanup):
    return lambda *arguments, **options: cleanup.enter_context(MockGateway(*arguments, **options))


@pytest.fixture
def fixtures():
    path = Path(os.environ.get("DAGFERRY_FIXTURES", ROOT / "../shared/fixtures")).resolve()
    if not (path / "manifest.tsv").exists():
        pytest.skip("there are no conformance fixtures")
    return path


@pytest.fixture
def go(cleanup):
    if "DAGFERRY_GO_PEER" not in os.environ:
        pytest.skip("there is no Go peer")
    return GoPeer(Path(os.environ["DAGFERRY_GO_PEER"]), cleanup)


@pytest.fixture
def lassie():
    if "DAGFERRY_LASSIE" not in os.environ:
        pytest.skip("there is no Lassie client")
    return Path(os.environ["DAGFERRY_LASSIE"])


@pytest.fixture
def kubo(tmp_path, cleanup):
    if "DAGFERRY_KUBO" not in os.environ:
        pytest.skip("there is no Kubo")
    return Kubo(Path(os.environ["DAGFERRY_KUBO"]), tmp_path / "kubo")


def need_fleet_services():
    if not {"DAGFERRY_MINIO", "DAGFERRY_POSTGRES"} <= set(os.environ):
        pytest.skip("there is no MinIO or no PostgreSQL")


@pytest.fixture
def bucket(tmp_path, cleanup):
    need_fleet_services()
    return Bucket(tmp_path, cleanup)


@pytest.fixture
def fleet(tmp_path, cleanup):
    need_fleet_services()
    return Fleet(tmp_path, cleanup)


@pytest.fixture(params=[DESKTOP_WIDTH, PHONE_WIDTH], ids=["desktop", "phone"])
def page(request, cleanup):
    """Fails the test if the page throws, breaks its own policy or asks another site."""
    chromium = shutil.which("chromium") or pytest.skip("there is no Chromium")
    opened = cleanup.enter_context(open_browser(chromium, request.param))
    troubles = []
    opened.on("pageerror", lambda error: troubles.append(error))
    opened.on("dialog", lambda dialog: troubles.append(dialog.message))
    opened.on("console", lambda line: "Policy" in line.text and troubles.append(line.text))
    opened.on("request", lambda one: "//127.0.0.1:" in one.url or troubles.append(one.url))
    yield opened
    assert troubles == []


@pytest.fixture
def inspect(page):
    """Checks the page with axe-core in both themes, and leaves screenshots if asked to."""
    axe = Path(os.environ.get("DAGFERRY_AXE") or pytest.skip("there is no axe-core")).read_text()

    def check(name):
        if not page.evaluate("'axe' in window"):
            page.evaluate(axe)
        for theme in ("dark", "light"):
            page.emulate_media(color_scheme=theme)
            page.wait_for_selector(f"html[data-theme={theme}]")
            if folder := os.environ.get("DAGFERRY_SCREENSHOTS"):
                file = f"{name}-{page.viewport_size['width']}-{theme}.png"
                page.screenshot(path=Path(folder) / file, full_page=True)
            found = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
            serious = [one for one in found if one["impact"] in ("serious", "critical")]
            assert [(one["id"], one["nodes"][0]["html"]) for one in serious] == []
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    return check


@pytest.fixture
def promtool():
    return os.environ.get("DAGFERRY_PROMTOOL") or pytest.skip("there is no promtool")


@pytest.fixture
def in_namespace(cleanup):
    """Runs a shell script with mounts and a network of its own, which has only loopback.

    A command that fails ends the script, unless `&&` or `|` follows it.
    """
    if run(*UNSHARE, "ip", "link", "set", "lo", "up", expect=None).code != 0:
        pytest.skip("this system allows no namespaces")
    return lambda script: run(*UNSHARE, "bash", "-euc", "ip link set lo up\n" + script)


def pytest_terminal_summary(terminalreporter):
    reports = terminalreporter.stats.get("passed", [])
    if kills := sum(dict(report.user_properties).get("kills", 0) for report in reports):
        terminalreporter.write_line(f"{kills} kills hit a command that was running")
