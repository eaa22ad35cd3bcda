"""Where a token goes, and where it must not."""

import os
from pathlib import Path

import pytest

from harness.admin import Admin
from harness.dags import MEBIBYTE, write_noise
from harness.gateway import Reply, ask
from harness.programs import DAGFERRY, GATEWAY, run
from harness.secrets import files_that_hold, make_certificate

TOKEN = "s3cret-t0ken"
BEARER = f"Bearer {TOKEN}"


@pytest.fixture
def origin(sender):
    """An open server, with a gateway."""
    Path("token").write_text(TOKEN)
    server = sender.serve(write_noise(Path("data"), 1000), *GATEWAY, "--accept-push", "any")
    server.url = server.ready["gateway"]
    return server


@pytest.fixture
def mirror(origin, mock_gateway):
    return lambda *more: mock_gateway(lambda path: ask(origin.url, path), *more)


@pytest.mark.parametrize("rules", [[], ["--token-file", "token"]], ids=["open", "closed"])
def test_a_token_for_peers_reaches_no_repo(sender, receiver, new_repo, rules):
    Path("token").write_text(TOKEN)
    data = write_noise(Path("data"), 1000)
    server = sender.serve(data, "--accept-push", "any", *rules)
    for protocol in ("data-transfer", "graphsync"):
        words = ("--protocol", protocol, "--token-file", "token")
        new_repo().get(server.root, server.address, "-o", protocol, *words)
    receiver.serve()
    receiver.push(write_noise(Path("other"), 1000, seed=1), server.address, "--token-file", "token")
    assert files_that_hold(Path(), TOKEN) == [Path("token")]


def test_each_of_several_peers_gets_a_proof_of_its_own(sender, receiver, new_repo):
    Path("token").write_text(TOKEN)
    data = write_noise(Path("data"), 2 * MEBIBYTE)
    rules = ("--token-file", "token", "--accept-push", "any")
    first, second = (repo.serve(data, *rules) for repo in (sender, new_repo()))
    done = receiver.get(first.root, first.address, "--from", second.address, *rules[:2])
    assert [one["error"] for one in done["sources"]] == [None, None]
    first.stop()
    receiver.push(data, first.address, "--to", second.address, *rules[:2])


@pytest.mark.parametrize("place", ["key", "serve key", "variable", "file variable"])
def test_what_our_serve_accepts_is_not_presented(origin, mirror, receiver, new_repo, place):
    closed = new_repo().serve("data", "--token-file", "token", "--accept-push", "any")
    receiver.run("id")
    section = {"key": "", "serve key": "[serve]\n"}.get(place)
    if section is not None:
        (receiver.path / "config.toml").write_text(f'{section}token-file = "../token"')
    variables = {
        "variable": {"DAGFERRY_TOKEN": TOKEN},
        "file variable": {"DAGFERRY_TOKEN_FILE": "token"},
    }
    env = os.environ | variables.get(place, {})
    receiver.serve(env=env)

    refused = receiver.get(closed.root, closed.address, env=env, expect=1)
    assert "presented no token" in refused["error"]["message"]
    assert receiver.push("token", closed.address, env=env, expect=1)["error"]["code"] == "rejected"
    gateway = mirror()
    receiver.get(origin.root, gateway.url, env=env)
    assert gateway.authorizations == {None}


def test_a_gateway_gets_only_a_token_that_was_given_for_its_url(origin, mirror, new_repo):
    def heard(*words, gateways=1, **options):
        mocks = [mirror() for _ in range(gateways)]
        Path("by-url").write_text(f"for-peers\n{mocks[0].url}/ {TOKEN}\nhttp://example.invalid x\n")
        sources = [word for mock in mocks for word in ("--from", mock.url)]
        new_repo().run("get", origin.root, "--car", "-", *sources, *words, **options)
        return [mock.authorizations - {None} for mock in mocks]

    assert heard("--token-file", "token") == [{BEARER}]
    assert heard("--token-file", "token", gateways=2) == [set(), set()]
    assert heard(env=os.environ | {"DAGFERRY_TOKEN": TOKEN}) == [set()]
    Path("get.toml").write_text('[get]\ntoken-file = "token"')
    assert heard("--config", "get.toml") == [set()]
    assert heard("--token-file", "by-url") == [{BEARER}]
    assert heard(env=os.environ | {"DAGFERRY_TOKEN_FILE": "by-url"}, gateways=2) == [
        {BEARER},
        set(),
    ]


def test_a_gateway_that_wants_a_token_is_explained(origin, mock_gateway, receiver):
    closed = mock_gateway(lambda _: Reply(401))
    done = receiver.get(
        origin.root, closed.url, env=os.environ | {"DAGFERRY_TOKEN": TOKEN}, expect=1
    )
    assert "put a line 'URL TOKEN' in the token file" in done["error"]["message"]


@pytest.mark.parametrize("in_daemon", [False, True], ids=["alone", "in a daemon"])
def test_a_finished_transfer_leaves_no_bearer_token_in_the_repo(
    origin, mirror, receiver, in_daemon
):
    gateway = mirror()
    if in_daemon:
        receiver.serve()
    receiver.get(origin.root, gateway.url, "--token-file", "token")
    assert (gateway.authorizations, files_that_hold(receiver.path, TOKEN)) == ({BEARER}, [])


def test_a_finished_transfer_leaves_no_password_of_a_url_in_the_repo(origin, mirror, receiver):
    gateway = mirror()
    receiver.serve()
    receiver.get(origin.root, gateway.url.replace("//", f"//me:{TOKEN}@"))
    assert [one.split()[0] for one in gateway.authorizations] == ["Basic"]
    assert files_that_hold(receiver.path, TOKEN) == []


def test_the_admin_api_gives_a_gateway_its_own_token(origin, mirror, receiver):
    gateways = [mirror(), mirror()]
    receiver.serve()
    pull = {"direction": "pull", "root": origin.root, "addresses": [one.url for one in gateways]}
    tokens = {"token": "for-peers", "gateway_tokens": {gateways[0].url: TOKEN}}
    Admin(receiver.path).post("transfers", pull | tokens, 201)
    assert TOKEN not in str(receiver.until_transfer(lambda one: one["finished"]))
    assert [one.authorizations - {None} for one in gateways] == [{BEARER}, set()]


def test_a_token_never_crosses_a_network_unencrypted(origin, in_namespace):
    hosts = ["192.0.2.1", "127.0.0.1.invalid", "127.0.0.1@192.0.2.1", "[2001:db8::1]:80"]
    finished = in_namespace(f"""
        for host in {" ".join(f"'{host}'" for host in hosts)}; do
          {DAGFERRY} --repo alone get {origin.root} --from "http://$host" \\
            --token-file token --json || test $? = 2
        done
    """)
    assert ["unencrypted" in one["error"]["message"] for one in finished.lines] == [True] * 4


def test_a_token_for_loopback_is_not_sent_through_a_proxy(origin, mirror, mock_gateway, receiver):
    gateway, between = mirror(), mock_gateway(lambda _: Reply(502))
    env = os.environ | {"http_proxy": between.url}
    receiver.get(origin.root, gateway.url, "--token-file", "token", env=env)
    assert (gateway.authorizations, between.paths) == ({BEARER}, [])


def test_ssl_cert_file_is_the_commands_own_beside_a_daemon(origin, mirror, receiver):
    gateway = mirror(make_certificate("ours"))
    make_certificate("other")

    def trusting(name):
        return os.environ | {"CURL_CA_BUNDLE": "", "SSL_CERT_FILE": f"{name}.crt"}

    receiver.serve(env=trusting("ours"))
    done = receiver.get(origin.root, gateway.url, env=trusting("other"), expect=1)
    assert "certificate is not trusted" in done["error"]["message"]
    receiver.get(origin.root, gateway.url, env=trusting("ours"))


def test_ssl_cert_file_replaces_the_systems_certificates(in_namespace):
    make_certificate("system")
    make_certificate("other")
    Path("certs").mkdir()
    Path("certs/ca-certificates.crt").write_text(Path("system.crt").read_text())
    run("openssl", "rehash", "certs")
    root = run(DAGFERRY, "--repo", "hasher", "add", "other.crt").text
    finished = in_namespace(f"""
        unset SSL_CERT_FILE CURL_CA_BUNDLE
        mount --bind certs /etc/ssl/certs
        exec 3< <(openssl s_server -accept 127.0.0.1:4443 -cert system.pem -www 2>/dev/null)
        grep -qm1 ACCEPT <&3
        url=https://127.0.0.1:4443
        get() {{ {DAGFERRY} --repo alone get {root} --from $url --json | tail -1; }}
        get
        SSL_CERT_FILE=other.crt get
        CURL_CA_BUNDLE=other.crt get
    """)
    by_default, *replaced = (one["error"]["message"] for one in finished.lines)
    assert "not a trustless gateway" in by_default
    assert ["certificate is not trusted" in message for message in replaced] == [True, True]
