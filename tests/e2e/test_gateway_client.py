"""`get` from gateways of every quality."""

import os
import socket
import threading
from datetime import datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from harness.dags import MEBIBYTE, Dag, car_blocks, car_cids, car_of, write_noise
from harness.gateway import CAR_TYPE, Reply, ask
from harness.programs import GATEWAY, PATIENCE_SECONDS, assert_same_tree, run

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
    assert "429: slow down" in waiting["error"]["message"]
    created, next_attempt = (
        datetime.fromisoformat(waiting[key]) for key in ("created", "next_attempt")
    )
    assert timedelta(minutes=59) < next_attempt - created < timedelta(minutes=70)
    assert (running.stop().code, len(mock.paths)) == (130, 1)


@pytest.mark.parametrize("status", [500, 504])
def test_a_server_error_for_one_block_costs_only_that_block(sender, receiver, mock_gateway, status):
    dag = Dag()
    files = [(b"%02d" % at, dag.add(b"file %d" % at)) for at in range(39)]
    root, lost = dag.folder(*files), files[3][1]
    origin = sender.serve(dag.car(Path("all.car"), root, without=[lost]), *GATEWAY)

    def answer(path):
        if str(lost) in path:
            return Reply(status, b"no luck")
        if "dag-scope=all" in path:
            before = [(cid, dag.blocks[cid]) for cid in [root, *(cid for _, cid in files[:3])]]
            return Reply(200, car_of([root], before), {"content-type": CAR_TYPE})
        return ask(origin.ready["gateway"], path)

    done = receiver.get(str(root), mock_gateway(answer).url, "--car", "rest.car", expect=3)
    assert [one["cid"] for one in done["missing"]] == [str(lost)]
    assert f"{status}: no luck" in done["missing"][0]["reason"]
    assert set(car_cids(Path("rest.car").read_bytes())) == set(map(str, dag.blocks)) - {str(lost)}
    assert done["restarts"] == 0


def test_an_outage_is_waited_out_and_costs_no_block(origin, fetch_from, mock_gateway):
    def answer(path):
        if 3 < len(mock.paths) < 12:
            return Reply(504)
        return Reply(406) if "format=car" in path else ask(origin.url, path)

    mock = mock_gateway(answer)
    done = fetch_from(mock.url, "--max-restarts", "30")
    assert done["restarts"] >= 1


def test_a_gateway_that_takes_two_requests_is_not_overrun(origin, fetch_from, mock_gateway):
    slots, refused, has_refused = threading.Semaphore(2), [], threading.Event()

    def answer(path):
        if "format=car" in path:
            return Reply(406)
        if not slots.acquire(blocking=False):
            refused.append(path)
            has_refused.set()
            return Reply(429, b"two at once")
        # The root's links are the first that are asked for side by side.
        if origin.root not in path:
            has_refused.wait(PATIENCE_SECONDS)
        reply = ask(origin.url, path)
        slots.release()
        return reply

    mock = mock_gateway(answer)
    assert fetch_from(mock.url, "--max-restarts", "0")["status"] == "completed"
    assert 0 < len(refused) < len(mock.paths) / 3


def test_gone_is_shown_in_the_gateways_words(fetch_from, mock_gateway):
    mock = mock_gateway(lambda _: Reply(410, b"responses over 1 MiB are not served\n"))
    error = fetch_from(mock.url, expect=1)["error"]
    assert error["code"] == "not_found"
    assert "410: responses over 1 MiB are not served" in error["message"]


def test_text_after_a_car_is_a_break_that_is_resumed(origin, fetch_from, mock_gateway):
    def answer(path):
        reply = ask(origin.url, path)
        if len(mock.paths) == 1:
            blocks = car_blocks(reply.body)
            reply.body = car_of([blocks[0][0]], blocks[: len(blocks) // 2])
            reply.body += b"\n\n[Gateway Error: Response truncated]"
        return reply

    mock = mock_gateway(answer)
    done = fetch_from(mock.url)
    assert (done["status"], done["restarts"]) == ("completed", 0)
    assert len(mock.paths) > 1
    assert done["wire_bytes"] < SIZE + 3 * MEBIBYTE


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
    for mistaken in (url.replace("secret", "secret/1"), url.replace("http", "htp")):
        said += receiver.run("get", origin.root, "--from", mistaken, expect=2).stderr
    assert "secret" not in said + str(receiver.transfers())
    for words, message in [
        (["--from", "http://"], "is not a gateway's URL"),
        (["--from", origin.url, "--protocol", "filecoin"], "gateway"),
    ]:
        assert message in receiver.run("get", origin.root, *words, expect=2).stderr
