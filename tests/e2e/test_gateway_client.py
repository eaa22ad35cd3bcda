"""`get` from gateways of every quality."""

import os
import socket
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from harness.dags import MEBIBYTE, car_blocks, car_of, write_noise
from harness.gateway import CAR_TYPE, Reply, ask
from harness.programs import GATEWAY, assert_same_tree, run

SIZE = 24 * MEBIBYTE
PROMPT = ("--restart-backoff", "10ms")


@pytest.fixture
def origin(sender):
    write_noise(Path("data/large"), SIZE)
    Path("data/zeros").write_bytes(bytes(3 * MEBIBYTE))
    for number in range(40):
        write_noise(Path(f"data/{number % 4}/{number}"), 100, number % 30)
    server = sender.serve("data", *GATEWAY)
    server.url = server.ready["gateway"]
    return server


@pytest.fixture
def fetch_from(origin, receiver):
    def fetch(url, *flags, **options):
        done = receiver.get(origin.root, url, "-o", "copy", *PROMPT, *flags, **options)
        if done["status"] == "completed":
            assert_same_tree(Path("data"), Path("copy"))
        return done

    return fetch


def test_a_first_fetch_is_one_request(origin, fetch_from, mock_gateway, receiver):
    mock = mock_gateway(lambda path: ask(origin.url, path))
    fetch_from(mock.url + "/")
    assert mock.paths == [f"/ipfs/{origin.root}?format=car&dag-scope=all"]
    assert receiver.transfers()[-1]["protocol"] == "http"


def test_a_path_and_a_range_fetch_only_their_blocks(origin, receiver):
    start = 5 * MEBIBYTE - 2
    words = ("--bytes", f"{start}:{start + 9}", "-o", "part")
    assert receiver.get(f"{origin.root}/large", origin.url, *words)["blocks"] == 4
    assert Path("part").read_bytes() == Path("data/large").read_bytes()[start : start + 10]


@pytest.mark.parametrize("habit", ["duplicates", "unordered", "raw only", "car only"])
def test_any_lawful_gateway_will_do(origin, fetch_from, mock_gateway, habit):
    def answer(path):
        is_car = "format=car" in path
        if habit == ("raw only" if is_car else "car only"):
            return Reply(406)
        reply = ask(origin.url, path + "&car-dups=y" * (habit == "duplicates"))
        if is_car and habit == "unordered":
            blocks = car_blocks(reply.body)
            reply.body = car_of([blocks[0][0]], reversed(blocks))
        return reply

    assert fetch_from(mock_gateway(answer).url)["restarts"] == 0


def test_after_a_cut_only_the_rest_is_asked_for(origin, fetch_from, proxy, receiver):
    link = proxy(origin.url, SIZE // 2, once=True)
    running = receiver.start("get", origin.root, "--from", link.address, "-o", "copy", *PROMPT)
    link.until_holding()
    link.cut()
    done = running.expect("done")
    assert done["status"] == "completed"
    assert_same_tree(Path("data"), Path("copy"))
    assert done["wire_bytes"] < SIZE + 3 * MEBIBYTE


def test_a_gateway_that_freezes_is_asked_again(origin, fetch_from, proxy):
    link = proxy(origin.url, SIZE // 2, once=True)
    assert fetch_from(link.address, "--stall-interval", "2s")["restarts"] >= 1


def test_retry_after_sets_the_next_attempt(origin, mock_gateway, receiver):
    mock = mock_gateway(lambda _: Reply(429, b"slow down", {"retry-after": "3600"}))
    running = receiver.start("get", origin.root, "--from", mock.url, *PROMPT)
    waiting = receiver.until_transfer(lambda one: one["waiting_on"] == "backoff")
    assert "slow down; restart 1" in waiting["error"]["message"]
    assert waiting["error"]["message"].endswith(" in 1 h")
    assert (running.stop().code, len(mock.paths)) == (130, 1)


def test_redirects_are_followed_without_the_token_and_bounded(origin, fetch_from, mock_gateway):
    loop = mock_gateway(lambda path: Reply(302, headers={"location": path}))
    assert "redirects" in fetch_from(loop.url, expect=1)["error"]["message"]
    assert len(loop.paths) == 6
    local = mock_gateway(lambda _: Reply(302, headers={"location": f"file://{Path.cwd()}/data"}))
    assert fetch_from(local.url, expect=1)["error"]["code"] == "protocol"

    Path("token").write_text("0123456789abcdef0123")
    second = mock_gateway(lambda path: ask(origin.url, path))
    first = mock_gateway(lambda path: Reply(307, headers={"location": second.url + path}))
    fetch_from(first.url, "--token-file", "token")
    assert first.authorizations == {"Bearer 0123456789abcdef0123"}
    assert second.authorizations == {None}


def test_https_needs_a_trusted_certificate(origin, fetch_from, mock_gateway):
    words = "req -x509 -newkey ed25519 -nodes -keyout key -out certificate -subj /CN=test -addext"
    run("openssl", *words.split(), "subjectAltName=IP:127.0.0.1")
    Path("pem").write_text(Path("key").read_text() + Path("certificate").read_text())
    mock = mock_gateway(lambda path: ask(origin.url, path), Path("pem"))
    assert "certificate is not trusted" in fetch_from(mock.url, expect=1)["error"]["message"]
    trusting = {"CURL_CA_BUNDLE": str(Path("certificate").resolve())}
    fetch_from(mock.url, env=os.environ | trusting)


def test_a_proxy_from_the_environment_is_used(origin, fetch_from, mock_gateway):
    mock = mock_gateway(lambda url: ask(origin.url, url[url.index("/ipfs/") :]))
    fetch_from(origin.url, env=os.environ | {"http_proxy": mock.url})
    assert urlsplit(mock.paths[0]).netloc == urlsplit(origin.url).netloc


def test_a_bad_gateway_is_named_and_nothing_of_it_is_kept(origin, fetch_from, mock_gateway):
    good = ask(origin.url, f"/ipfs/{origin.root}?format=car&dag-scope=block").body
    as_car = {"content-type": CAR_TYPE}
    for reply, code, message in [
        (Reply(200, b"<html>", {"content-type": "text/html"}), "protocol", "not a trustless"),
        (Reply(200, good[:-1] + b"?", as_car), "corrupt", "does not match"),
        (Reply(200, b"\xff" * 9 + good, as_car), "corrupt", "CAR"),
        (Reply(200, good[:-1], as_car), "disconnected", "gave up after 2 restarts"),
        (Reply(404), "not_found", "no source has it"),
        (Reply(500, b"\x1b[2Joops"), "peer_failed", "500: \\x1b[2Joops"),
    ]:
        url = mock_gateway(lambda _, reply=reply: reply).url
        done = fetch_from(url, "--max-restarts", "2", expect=1)
        assert (done["error"]["code"], done["blocks"]) == (code, 0)
        assert message in done["error"]["message"]


def test_a_mistaken_url_is_named_without_its_password(origin, receiver):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        url = f"http://me:secret@127.0.0.1:{refusing.getsockname()[1]}"
        said = receiver.run("get", origin.root, "--from", url, expect=1).stderr
    assert "cannot connect" in said
    assert "secret" not in said + str(receiver.transfers())
    for words, message in [
        (["--from", "http://"], "is not a gateway's URL"),
        (["--from", origin.url, "--protocol", "filecoin"], "gateway"),
    ]:
        assert message in receiver.run("get", origin.root, *words, expect=2).stderr
