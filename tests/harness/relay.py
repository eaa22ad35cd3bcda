"""`dagferry relay` on loopback."""

from harness.gateway import ask
from harness.programs import LOOPBACK, Background, Repo, Word

PREFIX = "dagferry_relay_"


def start_relay(repo: Repo, *words: Word, allow: str = "any", listen: str = LOOPBACK) -> Background:
    return repo.start("relay", "--allow", allow, "--listen", listen, *words).until_ready()


def relay_metrics(relay: Background) -> dict[str, float]:
    admin = relay.ready["admin"]
    page = ask(admin["url"], "/metrics", authorization=f"Bearer {admin['token']}")
    assert page.status == 200, page.body
    rows = [row.split() for row in page.body.decode().splitlines() if row.startswith(PREFIX)]
    return {name.removeprefix(PREFIX): float(value) for name, value in rows}
