"""One node with SQLite, whose data is in a bucket."""

import itertools
import json
import os
import shutil
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from harness.dags import MEBIBYTE, Dag, car_cids, write_noise
from harness.fleet import STORE
from harness.isolation import isolated
from harness.programs import assert_same_tree
from harness.s3_proxy import Fault
from harness.services import KEY_ID, SECRET_KEY

AWKWARD_NAMES = ("a b+c", "100%", "ü&<x>=?#", "it's", "~star*")


@isolated
def test_objects_are_served_where_they_lie_until_they_change(bucket, sender, new_repo):
    write_noise(Path("set/large"), 20 * MEBIBYTE)
    for name in AWKWARD_NAMES:
        write_noise(Path("set/odd") / name, 100, len(name))
    Path("set/empty").touch()
    # A listing has 1,000 keys on a page.
    Path("set/many").mkdir()
    for number in range(1010):
        Path(f"set/many/{number}").write_text(str(number))
    url = bucket.s3.upload(Path("set"), "2026/set")
    root = sender.run("add", f"{url}/").text
    assert root == new_repo().run("add", "set").text
    assert sender.disk_bytes() < 2 * MEBIBYTE

    bucket.proxy.requests.clear()
    assert sender.run("add", url).text == root
    assert bucket.proxy.requests.total() < 20
    server = sender.serve()
    new_repo().get(root, server.address, "-o", "copy")
    assert_same_tree(Path("set"), Path("copy"))

    bucket.s3.upload(write_noise(Path("set/large"), 20 * MEBIBYTE, 1), "2026/set/large")
    assert "2026/set/large" in sender.run("verify", expect=1).text
    done = new_repo().get(root, server.address, "-o", "stale", expect=3)
    assert done["status"] == "partial"
    assert not Path("stale/large").exists()
    new_repo().get(sender.run("add", url).text, server.address, "-o", "fresh")
    assert_same_tree(Path("set"), Path("fresh"))


@isolated
def test_the_small_blocks_of_a_car_are_read_in_few_requests(bucket, sender, receiver):
    dag = Dag()
    root = dag.value([dag.add(b"%064d" % number) for number in range(5000)])
    car = dag.car(Path("small.car"), root)
    server = sender.serve(bucket.s3.upload(car, "small.car"))
    bucket.proxy.requests.clear()
    receiver.get(server.root, server.address, "--car", "copy.car")
    assert sorted(car_cids(Path("copy.car").read_bytes())) == sorted(car_cids(car.read_bytes()))
    assert bucket.proxy.requests.total() < 10


@isolated
def test_a_store_takes_pushes_through_faults_and_gives_back_its_space(bucket, new_repo):
    sender, node = new_repo(), new_repo()
    server = node.serve("--store", STORE, "--accept-push", "any")
    faults = itertools.cycle(itertools.chain(*((fault, None) for fault in Fault)))
    bucket.proxy.choose_fault = lambda _: next(faults)
    root = sender.push(write_noise(Path("data"), 70 * MEBIBYTE), server.address)["root"]
    assert node.disk_bytes() < 2 * MEBIBYTE
    assert sum(bucket.packs().values()) > 70 * MEBIBYTE
    server.stop()

    # The repo remembers its store, and its index comes back from the packs.
    for file in node.path.glob("index.db*"):
        file.unlink()
    node.run("export", root, "-o", "copy")
    assert_same_tree(Path("data"), Path("copy"))
    assert bucket.proxy.faults > len(Fault)

    refused = new_repo().run("gc", "--store", STORE, expect=1)
    assert "belongs to another repo" in refused.stderr
    bucket.s3.client.fput_object("packs", "fleet/packs/not-ours", __file__)
    node.run("rm", root)
    node.run("gc")
    assert list(bucket.packs()) == ["fleet/packs/not-ours"]


@isolated
def test_a_bucket_that_cannot_be_used_is_named_at_the_start(bucket, new_repo):
    def error_of(*words, **variables):
        finished = new_repo().run(*words, "--json", env=os.environ | variables, expect=1)
        assert "dummy-secret" not in finished.text + finished.stderr
        return finished.done["error"]["message"]

    serve = ("serve", "--listen", "/ip4/127.0.0.1/tcp/0", "--store")
    assert "the bucket 'absent' does not exist" in error_of(*serve, "s3://absent/fleet")
    assert "the bucket 'absent' does not exist" in error_of("add", "s3://absent/set")
    assert "s3://datasets/absent" in error_of("add", "s3://datasets/absent")
    wrong = error_of(*serve, STORE, AWS_SECRET_ACCESS_KEY="dummy-secret-that-is-wrong")
    assert "SignatureDoesNotMatch; check the credentials" in wrong
    assert "no credentials were found" in error_of(*serve, STORE, AWS_ACCESS_KEY_ID="")
    assert "http://127.0.0.1:9" in error_of(*serve, STORE, AWS_ENDPOINT_URL="http://127.0.0.1:9")
    assert "no AWS profile 'work'" in error_of(*serve, STORE, AWS_PROFILE="work")


@isolated
def test_credentials_come_from_profiles_as_editors_save_them(bucket, new_repo):
    url = bucket.s3.upload(write_noise(Path("data"), 100), "data")
    root = new_repo().run("add", "data").text
    keys = f"[work]\naws_access_key_id = {KEY_ID} \n# Ü\naws_secret_access_key={SECRET_KEY}"
    Path("keys.json").write_text(json.dumps({"AccessKeyId": KEY_ID, "SecretAccessKey": SECRET_KEY}))
    process = f"[profile work]\ncredential_process = {shutil.which('cat')} keys.json\n"
    variables = os.environ | {"AWS_ACCESS_KEY_ID": "", "AWS_PROFILE": "work"}
    for variable, content in (
        ("AWS_SHARED_CREDENTIALS_FILE", keys.encode()),
        ("AWS_SHARED_CREDENTIALS_FILE", keys.replace("\n", "\r\n").encode("utf-8-sig")),
        ("AWS_SHARED_CREDENTIALS_FILE", keys.encode("utf-16")),
        ("AWS_CONFIG_FILE", process.encode()),
    ):
        Path("profiles").write_bytes(content)
        assert new_repo().run("add", url, env=variables | {variable: "profiles"}).text == root


def error_of_adding(repo, answer, **variables) -> str:
    """Adds a prefix from a server that has no objects. `answer` gives a GET's status and body."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_error(404)

        def do_GET(self):
            status, body = answer()
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        variables = {
            **{name: value for name, value in os.environ.items() if not name.startswith("AWS_")},
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            **variables,
        }
        finished = repo.run("add", "s3://data/set", "--json", env=variables, expect=1)
        server.shutdown()
    return finished.done["error"]["message"]


def listing_page(token: str) -> tuple[int, str]:
    return 200, (
        "<ListBucketResult><CommonPrefixes><Prefix>set/a/</Prefix></CommonPrefixes>"
        f"<IsTruncated>true</IsTruncated><NextContinuationToken>{token}</NextContinuationToken>"
        "</ListBucketResult>"
    )


@isolated
def test_a_listing_whose_pages_repeat_fails(new_repo):
    pages = map(listing_page, itertools.cycle("abc"))
    keys = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}
    assert "does not advance" in error_of_adding(new_repo(), lambda: next(pages), **keys)


@isolated
def test_a_refusal_says_why_the_credentials_were_not_renewed(new_repo):
    keys = {"AccessKeyId": KEY_ID, "SecretAccessKey": SECRET_KEY}
    Path("keys.json").write_text(json.dumps(keys | {"Expiration": "2020-01-01T00:00:00Z"}))
    Path("config").write_text(f"[default]\ncredential_process = {shutil.which('cat')} keys.json\n")

    def answer():
        if not Path("keys.json").exists():
            return 400, "<Error><Code>ExpiredToken</Code></Error>"
        Path("keys.json").unlink()
        # Expired credentials are loaded again after a second.
        time.sleep(1.1)
        return listing_page("a")

    error = error_of_adding(new_repo(), answer, AWS_CONFIG_FILE="config")
    assert "ExpiredToken; the credentials could not be renewed: the credential_process" in error
