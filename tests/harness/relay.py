"""`dagferry relay` on loopback."""

import urllib.request

from harness.programs import LOOPBACK, Background, Repo, Word

PREFIX = "dagferry_relay_"


def start_relay(repo: Repo, *words: Word, allow: str = "any", listen: str = LOOPBACK) -> Background:
    return repo.start("relay", "--allow", allow, "--listen", listen, *words).until_ready()


def relay_metrics(relay: Background) -> dict[str, float]:
    admin = relay.ready["admin"]
    headers = {"Authorization": f"Bearer {admin['token']}"}
    request = urllib.request.Request(f"{admin['url']}/metrics", headers=headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as page:
        rows = [row.split() for row in page.read().decode().splitlines() if row.startswith(PREFIX)]
    return {name.removeprefix(PREFIX): float(value) for name, value in rows}
