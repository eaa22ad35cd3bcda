"""What the gateway and the admin port share: crowds of clients, TLS, and the safety of tokens."""

import resource
import signal
import socket
import ssl
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

import pytest

from harness.admin import Admin
from harness.dags import MEBIBYTE, car_cids, write_noise
from harness.gateway import ask
from harness.programs import ADMIN, DAGFERRY, GATEWAY, LOOPBACK, PATIENCE_SECONDS
from harness.secrets import make_certificate

TOKEN = "0123456789abcdef0123"


@pytest.fixture
def connect(cleanup):
    """Opens a connection that sends `text`, and reads only when a test does."""
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
    cleanup.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)

    def open_one(url, text, source="127.0.0.1"):
        place = ("127.0.0.1", urlsplit(url).port)
        client = socket.create_connection(place, PATIENCE_SECONDS, (source, 0))
        cleanup.enter_context(client).sendall(text.encode())
        return client

    return open_one


def status_from(client):
    return int(client.recv(len("HTTP/1.1 200"), socket.MSG_WAITALL).split()[1])


def threads_of(server):
    return len(list(Path(f"/proc/{server.process.pid}/task").iterdir()))


def tls_flags(port, certificate="tls", key="tls"):
    return f"--{port}-cert", f"{certificate}.crt", f"--{port}-key", f"{key}.key"


def fetch_securely(url, token):
    request = Request(url, headers={"Authorization": f"Bearer {token}"})
    trust = ssl.create_default_context(cafile="tls.crt")
    with urlopen(request, timeout=PATIENCE_SECONDS, context=trust) as response:
        return response.read()


def test_idle_and_slow_clients_add_no_thread_and_a_healthy_one_is_served(sender, connect):
    server = sender.serve(write_noise(Path("data"), 16 * MEBIBYTE), *GATEWAY, *ADMIN)
    gateway, admin = server.ready["gateway"], Admin(server)
    car = f"/ipfs/{server.root}?format=car"
    whole = ask(gateway, car).body
    before = threads_of(server)

    # More than a port keeps, so the idlest also have to make room.
    for number in range(1100):
        for url in (gateway, admin.url):
            connect(url, "GET / HT" if number % 2 else "")
    for number in range(100):
        slow = connect(gateway, f"GET {car} HTTP/1.1\r\n\r\n", f"127.0.0.{2 + number // 25}")
        assert status_from(slow) == 200

    assert ask(gateway, car).body == whole
    admin.call("GET", "/healthz")
    assert threads_of(server) <= before
    assert server.stop().code == 0


def test_slow_clients_of_the_repos_socket_keep_no_thread(sender, cleanup):
    server, admin = sender.serve(), Admin(sender.path)
    admin.call("GET", "/healthz")
    before = threads_of(server)
    slow = []
    for _ in range(50):
        slow.append(cleanup.enter_context(closing(admin.connect())))
        slow[-1].send(b"GET /healthz HT")
    admin.until("node", lambda _: threads_of(server) <= before)
    for connection in slow:
        connection.send(b"TP/1.1\r\n\r\n")
        assert status_from(connection.sock) == 200


def test_gateway_clients_that_do_not_read_take_only_their_own_share(sender, connect):
    server = sender.serve(write_noise(Path("data"), 16 * MEBIBYTE), *GATEWAY)
    gateway, car = server.ready["gateway"], f"/ipfs/{server.root}?format=car"
    request = f"GET {car} HTTP/1.1\r\n\r\n"
    stuck = [connect(gateway, request, "127.0.0.2") for _ in range(200)]
    assert Counter(map(status_from, stuck)) == {200: 32, 429: 168}
    assert len(car_cids(ask(gateway, car).body)) == 17

    for client in stuck:
        client.close()
    give_up_at = time.monotonic() + PATIENCE_SECONDS
    while status_from(again := connect(gateway, request, "127.0.0.2")) == 429:
        again.close()
        assert time.monotonic() < give_up_at


def test_event_streams_leave_room_for_other_requests(sender, connect):
    admin = Admin(sender.serve(*ADMIN))
    headers = f"Host: localhost\r\nAuthorization: Bearer {admin.token}\r\n\r\n"
    streams = [connect(admin.url, f"GET /api/v1/events HTTP/1.1\r\n{headers}") for _ in range(200)]
    assert Counter(map(status_from, streams)) == {200: 128, 429: 72}
    assert admin.call("GET", "/api/v1/events", expect=429).headers["Retry-After"] == "1"
    admin.call("GET", "/healthz")
    assert admin.get("node")["serving"]


def test_both_ports_speak_tls_and_take_a_renewed_certificate(sender):
    make_certificate("tls")
    Path("token").write_text(TOKEN)
    words = (*GATEWAY, *ADMIN, *tls_flags("gateway"), *tls_flags("admin"), "--token-file", "token")
    server = sender.serve(write_noise(Path("data"), 3 * MEBIBYTE), *words)
    gateway, admin = server.ready["gateway"], server.ready["admin"]
    assert gateway.startswith("https://127.0.0.1:")

    def check_both():
        assert len(car_cids(fetch_securely(f"{gateway}/ipfs/{server.root}?format=car", TOKEN))) == 4
        assert b"dagferry_build_info" in fetch_securely(f"{admin['url']}/metrics", admin["token"])

    with pytest.raises(ConnectionError):
        ask(gateway, "/")
    check_both()

    Path("tls.key").write_text("damaged")
    server.process.send_signal(signal.SIGHUP)
    server.until_logged("reload failed.*key must be")
    check_both()

    make_certificate("tls")
    server.process.send_signal(signal.SIGHUP)
    server.until_logged("reloaded")
    check_both()


@pytest.mark.parametrize("port", ["admin", "gateway"])
def test_a_mistake_in_a_certificate_is_named(sender, port):
    make_certificate("tls")
    make_certificate("other")
    Path("text.crt").write_text("no PEM")
    for words, message in [
        (tls_flags(port)[:2], f"--{port}-cert and --{port}-key need each other"),
        (tls_flags(port, key="other"), f"the {port} port's key must be its certificate's own"),
        (tls_flags(port, certificate="text"), f"cannot use the {port} port's certificate"),
        (tls_flags(port, key="absent"), "absent.key': No such file"),
    ]:
        place = ("--listen", LOOPBACK, f"--{port}", "127.0.0.1:0")
        finished = sender.run("serve", *place, *words, expect=None)
        assert finished.code != 0
        assert message in finished.stderr


# `start` returns once the server is ready, and `status` prints the status of a URL.
STAGE = f"""
    echo {TOKEN} > token
    serve() {{ exec {DAGFERRY} --repo repo --json serve --listen {LOOPBACK} "$@"; }}
    start() {{ exec 3< <(serve "$@" 2>log); server=$!; read -r <&3; }}
    status() {{ curl -sk -o body -w '%{{http_code}} ' -H 'Authorization: Bearer {TOKEN}' "$1"; }}
"""


@pytest.mark.parametrize(
    ("port", "tokens", "path"),
    [
        ("admin", "--admin-token-file", "/metrics"),
        ("gateway", "--token-file", "/ipfs/bafkqaaa?format=raw"),
    ],
)
def test_tokens_beyond_loopback_need_tls_or_a_proxy(in_namespace, port, tokens, path):
    make_certificate("tls")
    exposed = f"--{port} 0.0.0.0:5000 {tokens} token"
    other = "gateway" if port == "admin" else "admin"
    finished = in_namespace(f"""{STAGE}
        (serve {exposed} --behind-proxy {other}) >refusal 2>&1 || echo -n "$? "
        start {exposed} --behind-proxy {port}
        status 'http://127.0.0.1:5000{path}'
        kill $server; wait $server
        start {exposed} {" ".join(tls_flags(port))}
        status 'https://127.0.0.1:5000{path}'
    """)
    assert finished.text == "2 200 200"
    assert f"unencrypted; give --{port}-cert and --{port}-key" in Path("refusal").read_text()


def test_an_open_gateway_beyond_loopback_takes_no_token_later(in_namespace):
    finished = in_namespace(f"""{STAGE}
        mkdir repo; echo '# Open to all' > repo/config.toml
        start --gateway 0.0.0.0:5000
        status 'http://127.0.0.1:5000/ipfs/bafkqaaa?format=raw'
        echo "token-file = '$PWD/token'" > repo/config.toml
        kill -HUP $server
        timeout {PATIENCE_SECONDS} grep -q -m1 'reload failed.*unencrypted' < <(tail -n+1 -f log)
    """)
    assert finished.text == "200"


def test_a_gateway_beyond_loopback_refuses_tokens_that_another_serve_brings(in_namespace):
    finished = in_namespace(f"""{STAGE}
        mkdir repo; echo '# Open to all' > repo/config.toml
        start
        owner=$server
        exec 4<&3 3< <(serve --gateway 0.0.0.0:5000 2>other.log); read -r <&3
        echo "token-file = '$PWD/token'" > repo/config.toml
        kill -HUP $owner
        timeout {PATIENCE_SECONDS} grep -q -m1 reloaded < <(tail -n+1 -f log)
        status 'http://127.0.0.1:5000/ipfs/bafkqaaa?format=raw'
    """)
    assert finished.text == "403"
    assert "unencrypted" in Path("body").read_text()
