"""Kubo and 30 servers of go-libp2p-kad-dht, of which a third are dead."""

from pathlib import Path

from harness.dags import MEBIBYTE, write_noise
from harness.isolation import isolated
from harness.programs import assert_same_tree


class Dht:
    def __init__(self, go, kubo, cleanup, *, public):
        self._servers = go.start("dht", f"-public={public}")
        addresses = self._servers.ready["addresses"]
        self.bootstrap = ("--bootstrap", addresses[0])
        kubo.use_dht("/ip4/11.200.0.1/tcp/4001" if public else "/ip4/127.0.0.1/tcp/0")
        kubo.start(cleanup)
        kubo.run("swarm", "connect", *addresses)

    def ask(self, command, argument=""):
        self._servers.tell(f"{command} {argument}")
        return self._servers.expect(command)["found"]


@isolated
def test_get_finds_what_kubo_provided_and_published(go, kubo, cleanup, new_repo):
    dht = Dht(go, kubo, cleanup, public=True)
    write_noise(Path("source/in/data"), 3 * MEBIBYTE)
    root = kubo.run("add", "-r", "-Q", "source")
    kubo.run("routing", "provide", root)
    names = [kubo.run("key", "gen", f"--type={kind}", kind) for kind in ("ed25519", "rsa")]
    kubo.run("name", "publish", "--key=ed25519", "/ipfs/bafkqaaa")
    kubo.run("name", "publish", "--key=ed25519", f"/ipfs/{root}/in")
    kubo.run("name", "publish", "--key=rsa", f"/ipns/{names[0]}", "--resolve=false")
    dht.ask("kill")

    def get_through(*way):
        new_repo().run("get", root, *way, "-o", f"cid{way[0]}")
        assert_same_tree(Path("source"), Path(f"cid{way[0]}"))
        new_repo().run("get", f"ipns://{names[1]}/data", *way, "-o", f"name{way[0]}")
        assert_same_tree(Path("source/in/data"), Path(f"name{way[0]}"))

    get_through("--router", kubo.gateway)
    new_repo().run("get", f"{kubo.gateway}/ipns/{names[0]}/data", "-o", "by-link")
    assert_same_tree(Path("source/in/data"), Path("by-link"))
    # Kubo's own walks would wait for these ports for longer than we wait for a router.
    dht.ask("silence")
    get_through(*dht.bootstrap)

    absent = new_repo().run("add", write_noise(Path("absent"), 10)).text
    failed = new_repo().run("get", absent, *dht.bootstrap, expect=1, seconds=60)
    assert "peers answered) knows none" in failed.stderr


@isolated
def test_kubo_finds_what_is_announced_and_nothing_else(go, kubo, cleanup, new_repo):
    dht = Dht(go, kubo, cleanup, public=True)
    dht.ask("kill")
    for number, name in enumerate(("first", "later", "quiet", "token", "allowed")):
        write_noise(Path(name), 2 * MEBIBYTE, seed=number)
    Path("tokens").write_text("a-long-enough-secret\n")

    def serve(repo, *words):
        return repo.serve(*dht.bootstrap, *words, listen="/ip4/11.201.0.1/tcp/0")

    unannounced = [
        serve(new_repo(), "quiet"),
        serve(new_repo(), "token", "--announce", "--token-file", "tokens"),
        serve(new_repo(), "allowed", "--announce", "--allow", kubo.run("id", "-f", "<id>")),
    ]
    repo = new_repo()
    first = repo.run("add", "first").text
    Path("private").write_text("only under a grant")
    private = repo.run("add", "--private", "private").text
    server = serve(repo, "--announce")
    server.until_logged("(?s)in the public IPFS DHT.*announced 1 root in the DHT")
    later = repo.run("add", "later").text
    server.until_logged("(?s)announced 1 root.*announced 1 root")

    assert not dht.ask("providers", private)
    for name, root in (("first", first), ("later", later)):
        assert len(dht.ask("providers", root)) >= 10
        kubo.run("get", root, "-o", f"{name}.copy", "--timeout=60s")
        assert_same_tree(Path(name), Path(f"{name}.copy"))
    address, peer = server.address.split("/p2p/")
    assert dht.ask("find", peer) == [{"ID": peer, "Addrs": [address]}]
    new_repo().run("get", later, "--router", kubo.gateway, "-o", "routed")
    assert_same_tree(Path("later"), Path("routed"))

    for closed in unannounced[1:]:
        closed.until_logged("nothing is announced, because not everyone may fetch it")
    assert [dht.ask("providers", one.root) for one in unannounced] == [[], [], []]


@isolated
def test_a_private_bootstrap_peer_means_the_lan_dht(go, kubo, cleanup, sender, receiver):
    dht = Dht(go, kubo, cleanup, public=False)
    dht.ask("kill")
    server = sender.serve(write_noise(Path("source"), MEBIBYTE), "--announce", *dht.bootstrap)
    server.until_logged("announced 1 root in the LAN DHT")
    receiver.run("get", server.root, *dht.bootstrap, "-o", "ours")
    kubo.run("get", server.root, "-o", "kubos", "--timeout=60s")
    assert_same_tree(Path("source"), Path("ours"))
    assert_same_tree(Path("source"), Path("kubos"))
