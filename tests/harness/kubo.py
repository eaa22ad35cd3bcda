"""Kubo, in a repo that talks to nothing but loopback. Its defaults dial public hosts."""

import json
import os
import re
import subprocess
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from harness.programs import Word, run

# Beyond these, the "test" profile binds to 127.0.0.1 and turns off bootstrapping, mDNS, port
# mapping, AutoConf and AutoTLS.
QUIET: dict[str, Any] = {
    "AutoNAT.ServiceMode": "disabled",
    "Gateway.NoDNSLink": True,
    "HTTPRetrieval.Enabled": False,
    "Plugins.Plugins": {"telemetry": {"Config": {"Mode": "off"}}},
    "Provide.Enabled": False,
    "Routing.Type": "none",
    "Swarm.EnableHolePunching": False,
    "Swarm.RelayClient.Enabled": False,
    "Swarm.RelayService.Enabled": False,
    "Swarm.Transports.Network.Relay": False,
    "Version.SwarmCheckEnabled": False,
}


class Kubo:
    # Once it is started.
    daemon: subprocess.Popen[bytes]

    def __init__(self, program: Path, repo: Path) -> None:
        self._program = program
        self.environment = os.environ | {"IPFS_PATH": str(repo), "IPFS_TELEMETRY": "off"}
        self._config = repo / "config"
        version = self.run("version", "-n")
        assert version.startswith("0.40."), f"the settings were checked for 0.40, not {version}"
        self.run("init", "--profile", "test", "--empty-repo")
        for key, value in QUIET.items():
            self.run("config", "--json", key, json.dumps(value))

    def output(self, *words: Word) -> bytes:
        return run(self._program, *words, env=self.environment).stdout

    def run(self, *words: Word) -> str:
        return self.output(*words).decode().strip()

    def use_dht(self, listen: str, relays: bool = False) -> None:
        """Makes it a DHT server and a delegated router. It knows no peer until it is given some."""
        assert "DAGFERRY_ISOLATED" in os.environ
        config = json.loads(self._config.read_text())
        config["Addresses"]["Swarm"] = [listen]
        config["Gateway"]["ExposeRoutingAPI"] = True
        config["Provide"] = {"Enabled": True, "DHT": {"SweepEnabled": False}}
        config["Routing"]["Type"] = "dhtserver"
        config["Swarm"]["Transports"]["Network"]["Relay"] = relays
        self._config.write_text(json.dumps(config))

    def start(self, cleanup: ExitStack) -> str:
        """Starts the daemon, and returns its address."""
        config = self._config.read_text()
        assert not json.loads(config)["Bootstrap"]
        assert not re.search(r'"auto"|/ip4/0\.0\.0\.0|/ip6/|/dns|https?://', config)
        self.daemon = daemon = subprocess.Popen(
            [self._program, "daemon"], env=self.environment, stdout=subprocess.PIPE
        )
        cleanup.callback(daemon.wait)
        cleanup.callback(daemon.kill)
        assert any(b"Daemon is ready" in line for line in daemon.stdout or ())
        return self.run("id", "-f", "<addrs>").split()[0]

    @property
    def gateway(self) -> str:
        """Its URL, once it is started."""
        return self._config.with_name("gateway").read_text().strip()
