"""How soon each view of the dashboard is on the screen, at a crowded daemon."""

import socket
import statistics
from contextlib import ExitStack

from harness.admin import Admin
from harness.browser import open_browser, open_view, sign_in
from harness.programs import ADMIN, BINARIES, Repo, run
from report import Result
from rig import Bench

ROOTS = 2000
# From a change of the address until the frame after the view has got its data.
TIME_VIEW = """async view => {
    const start = performance.now();
    await new Promise(resolve => {
        addEventListener('hashchange', resolve, {once: true});
        location.hash = view;
    });
    while (document.querySelector('main').hasAttribute('aria-busy'))
        await new Promise(requestAnimationFrame);
    await new Promise(requestAnimationFrame);
    return (performance.now() - start) / 1000;
}"""
TIME_DOCTOR = """async () => {
    const start = performance.now();
    const doctor = document.querySelector('[aria-label=Doctor]');
    doctor.querySelector('button').click();
    for (const isChecking of [true, false]) {
        while (doctor.textContent.includes('Checking') !== isChecking)
            await new Promise(requestAnimationFrame);
    }
    return (performance.now() - start) / 1000;
}"""


def dashboard(bench: Bench) -> Result:
    """The dashboard with 12,500 stuck transfers, 500 peers and 2,000 roots"""
    result = Result(runs=bench.runs)
    with socket.socket() as refusing, ExitStack() as cleanup:
        refusing.bind(("127.0.0.1", 0))
        run(BINARIES / "library_bench", "journal", bench.folder, refusing.getsockname()[1])
        daemon = Repo(bench.folder / "stuck", cleanup).serve(*ADMIN, "--log-level", "off")
        admin = Admin(daemon)
        for number in range(ROOTS):
            folder = bench.folder / f"set-{number}"
            folder.mkdir()
            for entry in range(ROOTS if number == ROOTS - 1 else 10):
                (folder / f"file-{entry}").write_text(f"{number} {entry}")
            admin.post("imports", {"path": str(folder)}, 202)
            admin.until("imports", lambda answer: answer["imports"][0]["finished"])
        shares, peers = admin.get("shares?search=set-1999"), admin.get("peers")["peers"]
        assert (admin.get("shares")["total"], len(peers)) == (ROOTS, 500)
        views = {
            "the overview": "/",
            "the last page of stalled transfers": "/?show=stalled&page=250",
            "a transfer": "/transfers/000000000000",
            "the peers": "/peers",
            "a peer": f"/peers/{peers[0]['peer']}",
            "the shares": "/shares",
            "a search of the shares": "/shares?search=set-19",
            "a share with 2,000 entries": f"/shares/{shares['shares'][0]['subject']}",
            "the node": "/node",
        }
        page = cleanup.enter_context(open_browser("/usr/bin/chromium"))
        sign_in(page, admin.url, admin.token)
        open_view(page, "/peers")
        times: dict[str, list[float]] = {name: [] for name in views}
        checks = []
        for _ in range(bench.runs):
            for name, view in views.items():
                times[name].append(page.evaluate(TIME_VIEW, view))
                assert page.locator("#content").is_visible()
            page.get_by_text("findings at").wait_for()
            checks.append(page.evaluate(TIME_DOCTOR))
    for name, seconds in times.items():
        result.add(f"Seconds for {name}, at worst", max(seconds), at_most=0.5)
    result.add("Seconds for the doctor's check", statistics.median(checks))
    return result
