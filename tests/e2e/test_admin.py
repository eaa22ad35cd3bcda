"""The admin API, its port and its metrics."""

import os
import socket
import stat
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from openapi_spec_validator import validate

from harness.admin import DESCRIPTION, SPEC, Admin, resolved
from harness.dags import MEBIBYTE, write_noise
from harness.programs import ADMIN, LOOPBACK, assert_same_tree, run


@pytest.fixture
def server(sender):
    # Well above the send budget, since a pause lets in all that the sender has queued.
    return sender.serve(write_noise(Path("data"), 64 * MEBIBYTE), "--accept-push", "any")


@pytest.fixture
def daemon(receiver):
    return receiver.serve(*ADMIN)


@pytest.fixture
def admin(daemon):
    return Admin(daemon)


def pull_from(server, **more):
    return {"direction": "pull", "root": server.root, "addresses": [server.address], **more}


def described_operations():
    for path, item in SPEC["paths"].items():
        for method in item.keys() - {"parameters"}:
            yield method.upper(), path, item[method]


def exchange(admin, request):
    place = urlsplit(admin.url)
    with socket.create_connection((place.hostname, place.port)) as client:
        client.sendall(request)
        return client.makefile("rb").read()


def test_the_description_is_valid_and_has_exactly_the_servers_routes(admin):
    validate(SPEC)
    assert admin.call("GET", "/api/v1/openapi.yaml").text == DESCRIPTION.read_text()
    described = {
        (method, path): [resolved(one)["name"] for one in operation.get("parameters", [])]
        for method, path, operation in described_operations()
    }
    routes = admin.call("GET", "/api/v1").json["routes"]
    assert {(one["method"], one["path"]): one["parameters"] for one in routes} == described


def test_every_operation_answers_as_described(admin, daemon, server, receiver):
    for target in ("/", "/healthz", "/metrics", "/api/v1", "/api/v1/openapi.yaml"):
        admin.call("GET", target)
    node = admin.get("node")
    assert (node["peer"], node["addresses"]) == (daemon.ready["peer"], daemon.ready["addresses"])

    with admin.events() as events:
        slow = pull_from(server, output=str(Path("copy").resolve()), rate_limit=1024)
        transfer = f"transfers/{admin.post('transfers', slow, 201)['id'][:6]}"
        admin.until(transfer, lambda one: one["waiting_on"] == "rate_limit")
        (peer,) = admin.get("peers")["peers"]
        (request,) = admin.get(f"peers/{peer['peer'][-8:]}")["outgoing"]
        assert (request["root"], request["transfer"]) == (server.root, admin.get(transfer)["id"])
        # It shows as waiting for as long as the peer's answer is being written to the journal.
        assert admin.post(f"{transfer}/pause")["condition"] in ("paused", "waiting")
        admin.until(transfer, lambda one: one["condition"] == "paused")
        assert (
            "resume it instead" in admin.post(f"{transfer}/restart", expect=409)["error"]["message"]
        )
        assert admin.post(f"{transfer}/resume")["deadline"]
        assert admin.post(f"{transfer}/restart")["restarts"] == 1
        assert admin.post(f"{transfer}/cancel")["status"] == "Cancelled"
        admin.post(f"{transfer}/pause", expect=409)
        changes = (data["event"] for name, data in events if name == "transfer_changed")
        seen = list(iter(lambda: next(changes), "CleanupComplete"))
    assert (seen[0], seen[-1], "PauseInitiator" in seen) == ("Open", "Cancel", True)

    del slow["rate_limit"]
    pushing = {"direction": "push", "root": server.root, "addresses": [server.address]}
    for body in (slow, pushing):
        started = admin.post("transfers", body, 201)
        assert (
            admin.until(f"transfers/{started['id']}", lambda one: one["finished"])["status"]
            == "Completed"
        )
    assert_same_tree(Path("data"), Path("copy"))
    assert [one["origin"] for one in admin.get("roots")["roots"]] == ["fetched"]
    assert admin.get("audit") == {"ok": True, "findings": []}
    assert admin.get("fleet") == {"nodes": []}
    assert admin.post("transfers/prune?status=Completed") == {"pruned": 2}
    assert admin.get("transfers")["total"] == 1
    root = receiver.run("add", "copy").text
    granted = admin.post("grants", {"root": root, "label": "ada@lab", "expires_in": "1h"}, 201)
    assert admin.get("grants")["grants"][0].items() < granted.items()
    assert admin.post("grants/ada%40lab/revoke")["root"] == root
    receiver.run("add", "copy", "--name", "set")
    assert admin.post("grants", {"name": "set", "label": "by-name"}, 201)["name"] == "set"
    assert [(one["name"], one["private"]) for one in admin.get("names")["versions"]] == [
        ("set", True)
    ]
    started = admin.post("imports", {"path": str(Path("data").resolve()), "name": "more"}, 202)
    listed = admin.until("imports", lambda answer: answer["imports"][0]["finished"])["imports"]
    assert listed[0]["subjects"] == ["@more"]
    assert admin.post(f"imports/{started['number']}/cancel") == listed[0]
    assert admin.get("shares?search=MORE")["shares"][0].items() < admin.get("shares/@more").items()
    assert admin.get("shares/@more/entries")["entries"][0]["size"] == 64 * MEBIBYTE
    assert admin.post("shares/@more/remove") == {"removed": "@more"}
    assert admin.operations_seen == {one["operationId"] for _, _, one in described_operations()}


def test_shares_say_who_can_fetch_each_root_now(receiver):
    for name in ("outer/inner", "elsewhere", "secret"):
        Path(name).mkdir(parents=True)
        Path(name, "file").write_text(name)
    Path("token").write_text("a-long-enough-token")
    inner, secret = (
        receiver.run("add", one, "--private").text for one in ("outer/inner", "secret")
    )
    elsewhere = receiver.run("add", "elsewhere").text
    daemon = receiver.serve("outer", "secret", "--token-file", "token", *ADMIN)
    admin = Admin(daemon)
    admin.post("grants", {"root": secret, "label": "ada"}, 201)

    shares = {one["subject"]: one for one in admin.get("shares")["shares"]}
    by_token = {"open": False, "peers": [], "tokens": 1}
    access = {subject: one["access"] for subject, one in shares.items()}
    assert access == {daemon.root: by_token, inner: by_token, elsewhere: None, secret: None}
    assert shares[daemon.root]["command"].endswith("--token-file FILE -o outer")
    assert [(one["label"], one["served"]) for one in shares[secret]["grants"]] == [("ada", True)]
    assert (shares[secret]["command"], admin.get(f"shares/{secret}")["ticket"]) == (None, None)
    assert admin.get(f"shares?root={inner},{secret}&offset=1")["total"] == 2


def test_a_long_import_can_be_cancelled_and_does_not_hold_up_a_stop(admin, daemon, receiver):
    # Holes are hashed once, so every block gets a byte of its own.
    with open("long", "wb") as file:
        for number in range(32 << 10):
            os.pwrite(file.fileno(), number.to_bytes(2), number * MEBIBYTE)
    body = {"path": str(Path("long").resolve())}
    number = admin.post("imports", body, 202)["number"]
    admin.until("imports", lambda answer: answer["imports"][0]["bytes"] > 0)
    admin.post(f"imports/{number}/cancel")
    (ended,) = admin.until("imports", lambda answer: answer["imports"][0]["finished"])["imports"]
    assert ended["error"]["code"] == "interrupted"
    admin.post("imports", body, 202)
    assert daemon.stop().code == 0
    assert receiver.run("ls").text == ""


def test_transfers_are_filtered_and_paged(admin, server):
    ids = []
    for number in range(7):
        body = pull_from(server, scope="block", car=str(Path(f"{number}.car").resolve()))
        ids.append(admin.post("transfers", body, 201)["id"])
    admin.until("transfers?status=Completed", lambda page: page["total"] == 7)
    ids.append(admin.post("transfers", pull_from(server, rate_limit=1024), 201)["id"])
    admin.post(f"transfers/{ids[-1]}/pause")

    def listed(query):
        page = admin.get(f"transfers?{query}")
        return page["total"], [one["id"] for one in page["transfers"]]

    assert listed("offset=2&limit=3") == (8, ids[2:5])
    assert listed("order=newest&limit=2&status=Completed,Failed") == (7, [ids[6], ids[5]])
    assert listed("condition=paused&condition=stalled") == (1, ids[7:])
    assert listed(f"id={ids[3][:9]}") == (1, [ids[3]])
    assert listed(f"peer={server.ready['peer']}&offset=99") == (8, [])
    assert listed("older_than=1h") == (0, [])


def test_mistakes_are_named_and_change_nothing(admin, server):
    for method, route, body, status, message in [
        ("POST", "transfers/prune?statu=Failed", None, 400, "did you mean 'status'"),
        ("POST", "transfers/prune?status=", None, 400, "is empty"),
        ("POST", "transfers/prune?status=,", None, 400, "is empty"),
        ("POST", "transfers/prune", {"status": "Failed"}, 400, "in the query"),
        ("GET", "transfers?limit=1001", None, 400, "up to 1000"),
        ("GET", "transfers?status=Done", None, 400, "no status 'Done'"),
        ("GET", "transfers/ffff", None, 404, "no transfer 'ffff'"),
        ("GET", "peers/%1b%5b2J", None, 400, "'\\x1b[2J' is not a peer ID"),
        ("GET", "nothing", None, 404, "no route"),
        ("DELETE", "node", None, 405, "takes GET"),
        ("POST", "transfers", b"[" * 60_000, 400, "a JSON object"),
        ("POST", "transfers", b" " * 70_000, 413, "64.0 KiB"),
        ("POST", "transfers", pull_from(server, ouput="/x"), 400, "did you mean 'output'"),
        ("POST", "transfers", pull_from(server, output="x"), 400, "absolute"),
        ("POST", "transfers", pull_from(server, rate_limit=-1), 400, "whole number"),
        ("POST", "transfers", pull_from(server, addresses="x"), 400, "list of strings"),
        ("POST", "transfers", pull_from(server, root="x"), 400, "CID"),
        ("POST", "transfers", pull_from(server, addresses=[]), 400, "address of a source"),
        ("POST", "transfers", {"direction": "pull", "root": "@a"}, 400, "address of a peer"),
        ("POST", "imports", {"path": "data"}, 400, "absolute"),
        ("POST", "imports", {"path": "/absent"}, 404, "No such file"),
        ("POST", "imports", {"path": "/dev/zero"}, 400, "not a file or a folder"),
        ("POST", "imports", {"path": "/absent", "privat": True}, 400, "did you mean 'private'"),
        ("POST", "imports/1/cancel", None, 404, "no import 1"),
        ("POST", f"shares/{server.root}/remove", None, 404, "not a root or a name"),
    ]:
        assert (
            message in admin.call(method, f"/api/v1/{route}", body, status).json["error"]["message"]
        )
    assert admin.get("transfers")["total"] == 0


def test_the_port_wants_its_token_on_every_route_but_one(admin):
    for method, path, _ in described_operations():
        if path == "/healthz":
            admin.call(method, path, Authorization=None)
            continue
        for wrong in (None, "Bearer", f"Bearer {admin.token[:-1]}", f"Basic {admin.token}"):
            refusal = admin.call(method, path, expect=401, Authorization=wrong)
            assert refusal.headers["WWW-Authenticate"].startswith("Bearer")
    admin.call("GET", f"/api/v1/node?token={admin.token}", expect=401, Authorization=None)


def test_the_port_refuses_a_foreign_host_or_origin(receiver):
    admin = Admin(receiver.serve(*ADMIN, "--admin-host", "Admin.example.org"))
    port = urlsplit(admin.url).port
    for host in ("evil.example", f"evil.example:{port}", "localhost.evil.example", "192.0.2.1"):
        for route in ("/api/v1/node", "/healthz", "/"):
            admin.call("GET", route, expect=403, Host=host)
    for origin in ("http://evil.example", "null", "http://127.0.0.1:1"):
        admin.call("POST", "/api/v1/transfers/prune", expect=403, Origin=origin)
    assert exchange(admin, b"GET /healthz HTTP/1.0\r\n\r\n").startswith(b"HTTP/1.1 403")

    admin.call("GET", "/api/v1/node", Origin=admin.url)
    admin.call("GET", "/api/v1/node", Host="localhost:8080")
    admin.call("GET", "/api/v1/node", Host="admin.example.org", Origin="https://admin.example.org")


def test_the_token_is_kept_or_given_and_is_never_logged(receiver):
    first = receiver.serve(*ADMIN, "--log-level", "debug")
    token = first.ready["admin"]["token"]
    assert len(token) >= 32
    assert token not in first.stop().stderr
    assert stat.S_IMODE((receiver.path / "admin.token").stat().st_mode) == 0o600
    again = receiver.serve(*ADMIN)
    assert again.ready["admin"]["token"] == token
    again.stop()

    given = receiver.serve(*ADMIN, env={**os.environ, "DAGFERRY_ADMIN_TOKEN": "chosen"})
    assert Admin(given).get("node")["serving"]
    Admin(given).call("GET", "/metrics", expect=401, Authorization=f"Bearer {token}")
    assert (
        "already has an admin port"
        in receiver.run("serve", "--admin", "127.0.0.1:1", expect=2).stderr
    )


def test_the_repos_socket_needs_no_token_and_is_its_owners_alone(receiver):
    daemon = receiver.serve()
    assert "admin" not in daemon.ready
    assert Admin(receiver.path).get("node")["peer"] == daemon.ready["peer"]
    assert stat.S_IMODE((receiver.path / "control.sock").stat().st_mode) == 0o600
    with Admin(receiver.path).events() as events:
        assert next(events)[0] == "stats"
        assert daemon.stop().code == 0


def test_an_admin_port_moves_with_its_serve_when_the_owner_leaves(receiver):
    owner = receiver.serve()
    admin = Admin(receiver.serve(*ADMIN))
    started = admin.get("node")["started"]
    owner.stop()
    while True:
        try:
            node = admin.get("node")
        except ConnectionError:
            assert receiver.run("ls").text == ""
            continue
        if node["serving"]:
            break
    assert node["started"] > started


def test_idle_clients_and_nonsense_do_not_shut_the_port(admin, cleanup):
    place = urlsplit(admin.url)
    for _ in range(300):
        idle = cleanup.enter_context(socket.create_connection((place.hostname, place.port)))
        idle.sendall(b"GET / HT")
    assert exchange(admin, b"\x16\x03\x01 no HTTP\r\n\r\n").startswith(b"HTTP/1.1 400")
    assert exchange(admin, b"GET /" + b"a" * 20_000).startswith(b"HTTP/1.1 413")
    with closing(admin.connect()) as connection:
        for method in ("GET", "HEAD", "GET"):
            connection.request(method, "/healthz")
            assert connection.getresponse().read() == (
                b'{"status":"ok"}\n' if method == "GET" else b""
            )


def test_a_long_trailer_is_refused(admin):
    start = b"POST /healthz HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nLong: "
    assert exchange(admin, start + b"a" * 70_000 + b"\r\n\r\n").startswith(b"HTTP/1.1 413")


def test_a_port_that_is_taken_is_named(admin, new_repo):
    taken = urlsplit(admin.url).netloc
    finished = new_repo().run("serve", "--listen", LOOPBACK, "--admin", taken, expect=1)
    assert f"cannot listen on {taken}: Address already in use" in finished.stderr


def test_metrics_pass_promtool_and_keep_their_series(admin, server, promtool):
    def scrape():
        text = admin.call("GET", "/metrics").text
        run(promtool, "check", "metrics", input=text.encode())
        pairs = (line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
        return {series: float(value) for series, value in pairs}

    before = scrape()
    admin.post("transfers", pull_from(server), 201)
    admin.until("node", lambda node: node["stats"]["finished"])
    after = scrape()
    assert before.keys() == after.keys()
    assert after['dagferry_transfers_finished_total{status="Completed"}'] == 1
    assert before["dagferry_received_bytes_total"] == 0
    assert after["dagferry_received_bytes_total"] > 8 * MEBIBYTE < after["dagferry_repo_bytes"]
