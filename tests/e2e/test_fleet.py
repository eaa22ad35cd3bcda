"""Nodes that share a bucket and a PostgreSQL catalog."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from harness import manual
from harness.admin import Admin
from harness.browser import button, open_browser, sign_in
from harness.dags import MEBIBYTE, Dag, write_noise
from harness.fleet import STORE
from harness.isolation import NameServer, isolated
from harness.programs import ADMIN, BINARIES, GATEWAY, ROOT, assert_same_tree, run
from harness.s3_proxy import Fault
from harness.secrets import files_that_hold
from harness.services import PASSWORD, SECRET_KEY, until

ACCEPT = ("--accept-push", "any")
QUICK = ("--restart-backoff", "100ms")


def write_set(seed=0):
    write_noise(Path("set/large"), 5 * MEBIBYTE, seed)
    for number in range(50):
        write_noise(Path(f"set/small/{number}"), 100 + number, seed)
    return Path("set")


@isolated
def test_postgresql_meets_the_contract_that_sqlite_does(fleet):
    def passes_of(backend):
        variables = os.environ | {"DAGFERRY_TEST_CATALOG": fleet.postgres.url}
        wanted = f"--gtest_filter=*StorageContract*/{backend}"
        return run(BINARIES / "unit_tests", wanted, env=variables).text.count("[       OK ]")

    assert passes_of("PostgreSQL") == passes_of("SQLite") > 10


@isolated
def test_another_node_finishes_the_push_of_one_that_died(
    fleet, sender, receiver, proxy, go, kubo, cleanup
):
    size = 320 * MEBIBYTE
    data = write_noise(Path("data"), size)
    doomed = fleet.new_node()
    first, second = doomed.serve(*ACCEPT), fleet.new_node().serve(*ACCEPT)
    held, counted = (
        proxy(first.address, size * 6 // 10, push=True),
        proxy(second.address, push=True),
    )
    pushing = sender.start("push", data, "--to", held.address, "--to", counted.address, *QUICK)
    held.until_holding()
    first.process.kill()
    first.wait()
    held.__exit__()
    shutil.rmtree(doomed.path)
    done = pushing.expect("done")
    assert done["status"] == "completed"
    sent_again = counted.data_bytes - size * 4 // 10
    print(f"{sent_again / MEBIBYTE:.1f} MiB were sent again")
    assert 0 <= sent_again <= 64 * MEBIBYTE

    second.stop()
    server = fleet.new_node().serve(*GATEWAY)
    for number, source in enumerate((server.address, server.ready["gateway"])):
        receiver.get(done["root"], source, "-o", f"copy{number}")
        assert_same_tree(data, Path(f"copy{number}"))
        Path(f"copy{number}").unlink()
    fetched = go.fetch(server.address, done["root"])
    assert (fetched["errors"], fetched["blocks"]) == ([], 321)
    kubo.start(cleanup)
    kubo.run("swarm", "connect", server.address)
    kubo.run("get", "-o", "kubos", done["root"])
    assert_same_tree(data, Path("kubos"))


@isolated
def test_one_name_stands_for_all_nodes(fleet, new_repo, proxy):
    servers = [fleet.new_node().serve(*ACCEPT) for _ in range(3)]
    data = write_noise(Path("data"), 24 * MEBIBYTE)
    links = [proxy(one.address, 4 * MEBIBYTE, push=True) for one in servers]
    dns = NameServer({"_dnsaddr.fleet.example": [f"dnsaddr={one.address}" for one in links]})
    pushing = new_repo().start("push", data, "--to", "/dnsaddr/fleet.example", *QUICK)
    until(lambda: any(one.data_bytes >= 4 * MEBIBYTE for one in links))
    chosen = max(range(3), key=lambda number: links[number].data_bytes)
    servers.pop(chosen).process.kill()
    links.pop(chosen).__exit__()
    for link in links:
        link.release()
    root = pushing.expect("done", lambda done: done["status"] == "completed")["root"]

    fleet.until_offered(root, *servers)
    links = [proxy(servers[0].address, MEBIBYTE), proxy(servers[1].address, MEBIBYTE)]
    dns.records = {"_dnsaddr.fleet.example": [f"dnsaddr={one.address}" for one in links]}
    getting = new_repo().start("get", root, "--from", "/dnsaddr/fleet.example", "-o", "copy")
    links[0].until_holding()
    servers[0].process.kill()
    links[0].__exit__()
    links[1].release()
    assert getting.expect("done")["status"] == "completed"
    assert_same_tree(data, Path("copy"))


@isolated
def test_the_name_of_all_nodes_can_be_asked_for_versions(sender, receiver):
    sender.run("add", write_set(), "--name", "survey")
    server = sender.serve()
    dead = "/ip4/127.0.0.1/tcp/1/p2p/12D3KooWD3eckifWpRn9wQpMG9R9hX3sD158z7EqHWmweQAJU5SA"
    NameServer({"_dnsaddr.fleet.example": [f"dnsaddr={server.address}", f"dnsaddr={dead}"]})
    listed = receiver.run("ls", "--from", "/dnsaddr/fleet.example")
    assert "survey" in listed.text
    assert "lacks a source's answer" in listed.stderr
    receiver.get("@survey", "/dnsaddr/fleet.example", "-o", "copy")
    assert_same_tree(Path("set"), Path("copy"))


@isolated
def test_names_grants_and_removals_hold_on_every_node(fleet, new_repo, proxy):
    here, there = fleet.new_node(), fleet.new_node()
    server = there.serve()
    url = fleet.s3.upload(write_set(), "set")
    root = here.run("add", url, "--name", "survey").text.split()[0]
    until(lambda: new_repo().run("ls", "--from", server.address, expect=None).text)
    new_repo().get("@survey", server.address, "-o", "copy")
    assert_same_tree(Path("set"), Path("copy"))
    assert sum(fleet.packs().values()) < MEBIBYTE
    here.run("rm", "@survey")
    until(lambda: new_repo().get(root, server.address, "--car", os.devnull, expect=None)["error"])

    # A local file is copied, since no other node could read it.
    secret = here.run("add", write_noise(Path("secret"), 64 * MEBIBYTE), "--private").text
    Path("secret").unlink()
    ticket = there.run("access", "grant", secret, "--label", "partner", "--json").done["ticket"]
    assert new_repo().get(secret, server.address, "-o", "stolen", expect=1)["blocks"] == 0
    getting = new_repo().start("get", ticket, "-o", "granted", "--limit-rate", "100KiB")
    there.until_transfer(lambda one: one["root"] == secret and one["bytes"] > 0)
    here.run("access", "revoke", "partner")
    there.until_transfer(lambda one: one["root"] == secret and one["finished"])
    assert new_repo().run("get", ticket, "-o", "revoked", expect=1)
    assert not Path("granted").exists()
    getting.stop()


@isolated
def test_any_node_shows_and_steers_the_transfers_of_all(fleet, sender, cleanup):
    busy, idle = fleet.new_node(), fleet.new_node()
    server, admin = busy.serve(*ACCEPT), Admin(idle.serve(*ADMIN))
    data = write_noise(Path("data"), 64 * MEBIBYTE)
    pushing = sender.start("push", data, "--to", server.address, "--limit-rate", "200KiB")
    one = idle.until_transfer(lambda one: one["condition"] == "moving")
    assert one["node"] == os.uname().nodename
    idle.run("transfers", "pause", one["id"])
    assert busy.transfers()[0]["responder_paused"]

    page = cleanup.enter_context(
        open_browser(shutil.which("chromium") or pytest.skip("no browser"))
    )
    sign_in(page, admin.url, admin.token)
    nodes = page.get_by_label("Fleet").locator("tbody tr")
    expect(nodes.filter(has_text=server.ready["peer"])).to_contain_text("1 paus")
    button(page, f"Resume {one['id']}").click()
    busy.until_transfer(lambda one: not one["responder_paused"])

    server.process.kill()
    admin.until("fleet", lambda answer: [one for one in answer["nodes"] if not one["live"]])
    expect(nodes.filter(has_text=server.ready["peer"])).to_contain_text("silent")
    if folder := os.environ.get("DAGFERRY_SCREENSHOTS"):
        page.screenshot(path=Path(folder) / "fleet.png")
    assert "has been silent" in idle.run("doctor", expect=None).text
    assert idle.transfers()[0]["condition"] == "stalled"
    idle.run("transfers", "cancel", one["id"])
    assert idle.transfers()[0]["status"] == "Cancelled"
    pushing.stop()


@isolated
def test_the_manuals_examples(fleet, new_repo):
    fleet.s3.upload(write_set(), "2026")
    for number, text in enumerate(manual.examples(ROOT, "bash").values()):
        store = STORE if "--catalog" in text else f"{STORE}{number}"
        text = text.replace("postgresql://db/dagferry", fleet.postgres.url).replace(STORE, store)
        _, command, *words = text.split()
        if command == "serve":
            new_repo().push("set", new_repo().serve(*words).address)
        else:
            assert new_repo().run(command, *words).text.startswith("bafy")


@isolated
def test_a_car_whose_commit_failed_is_indexed_whole_the_next_time(fleet, receiver):
    dag = Dag()
    lists = [[dag.add(b"%d %d" % (one, other)) for other in range(1000)] for one in range(50)]
    car = dag.car(Path("many.car"), dag.value([dag.value(links) for links in lists]))
    node, url = fleet.new_node(), fleet.s3.upload(car, "many.car")
    node.run("ls")
    # Only the first commit has the segment 2.
    fleet.postgres.query("ALTER TABLE segments ADD CONSTRAINT fault CHECK (id <> 2)")
    assert '"fault"' in node.run("add", url, expect=1).stderr
    root = node.run("add", url).text
    assert receiver.get(root, node.serve().address, "--car", os.devnull)["blocks"] == 50_051


@isolated
def test_the_index_is_rebuilt_from_the_bucket(fleet, sender, new_repo):
    node = fleet.new_node()
    server = node.serve(*ACCEPT)
    pushed = sender.push(write_set(1), server.address)["root"]
    Path("set").rename("pushed")
    added = node.run("add", fleet.s3.upload(write_set(2), "set")).text
    packs = fleet.packs()

    for round_, tables in enumerate(("files, segments, block_keys", "block_keys", "files")):
        fleet.postgres.query(f"TRUNCATE {tables}")
        assert "doctor --repair" in node.run("gc", expect=1).stderr
        assert packs.items() <= fleet.packs().items()
        if round_ == 0:
            assert "being rebuilt" in fleet.new_node().run("ls").stderr
        else:
            node.run("doctor", "--repair")
        node.run("gc")
        fresh = fleet.new_node().serve()
        for root, folder in ((pushed, "pushed"), (added, "set")):
            new_repo().get(root, fresh.address, "-o", f"{folder}{round_}")
            assert_same_tree(Path(folder), Path(f"{folder}{round_}"))
        fresh.stop()
        packs = fleet.packs()


@isolated
def test_a_new_catalog_keeps_the_packs_of_a_lost_one(fleet, sender, receiver):
    server = fleet.new_node().serve(*ACCEPT)
    root = sender.push(write_set(), server.address)["root"]
    server.stop()
    fleet.postgres.query("DROP SCHEMA dagferry CASCADE")
    node = fleet.new_node()
    assert "delete the object 's3://packs/fleet/owner'" in node.run("ls", expect=1).stderr
    fleet.s3.client.remove_object("packs", "fleet/owner")
    assert "nothing is deleted" in node.run("gc", expect=1).stderr
    server = node.serve(*ACCEPT)
    sender.push(root, server.address)
    node.run("doctor", "--repair")
    node.run("gc")
    receiver.get(root, server.address, "-o", "copy")
    assert_same_tree(Path("set"), Path("copy"))


@isolated
def test_an_outage_of_a_service_is_outlasted_or_named(fleet, sender, receiver, proxy):
    node = fleet.new_node()
    server = node.serve(*ACCEPT, "--log-level", "debug")
    data = write_noise(Path("data"), 40 * MEBIBYTE)
    link = proxy(server.address, 8 * MEBIBYTE, push=True)
    pushing = sender.start("push", data, "--to", link.address)
    link.until_holding()
    fleet.postgres.crash()
    link.release()
    fleet.postgres.start()
    root = pushing.expect("done", lambda done: done["status"] == "completed")["root"]
    receiver.get(root, server.address, "-o", "copy")
    assert_same_tree(data, Path("copy"))

    fleet.proxy.choose_fault = lambda method: Fault.THROTTLE if method == "PUT" else None
    failed = sender.push(write_set(), server.address, "--max-restarts", "0", expect=1)
    assert "unavailable" in failed["error"]["message"]
    assert "503 SlowDown" in node.until_transfer(lambda one: one["error"])["error"]["message"]
    said = server.stop().stderr
    for secret in (PASSWORD, SECRET_KEY):
        assert secret not in said
        assert files_that_hold(node.path, secret) == []


@isolated
def test_a_user_who_owns_only_the_schema_can_start_a_fleet(fleet, new_repo):
    fleet.postgres.query(f"CREATE USER plain PASSWORD '{PASSWORD}'")
    fleet.postgres.query("CREATE SCHEMA dagferry AUTHORIZATION plain")
    url = fleet.postgres.url.replace("//dagferry:", "//plain:")
    new_repo().run("ls", "--catalog", url, "--store", STORE)


@isolated
def test_a_catalog_that_cannot_be_used_is_named_at_the_start(fleet, new_repo):
    def error_of(url, store=STORE, expect=1):
        finished = new_repo().run("ls", "--catalog", url, "--store", store, expect=expect)
        assert "dummy-secret" not in finished.stderr
        return finished.stderr

    url = fleet.postgres.url
    assert "password authentication failed" in error_of(url.replace("postgres@", "wrong@"))
    assert '"absent" does not exist' in error_of(url.removesuffix("postgres") + "absent")
    assert "Connection refused" in error_of(url.replace("127.0.0.1", "127.0.0.1:9"))
    assert "percent-encoded" in error_of(url.replace("-of-", "-%zz-"), expect=2)
    fleet.new_node().run("ls")
    assert f"has the store '{STORE}'" in error_of(url, "s3://packs/other", expect=2)
    fleet.postgres.query("UPDATE fleet SET format = 99")
    assert "has format 99" in error_of(url)
