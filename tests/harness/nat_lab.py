"""Machines behind NAT routers, each in a network namespace of its own.

The lab needs the namespace of `run_isolated`, which plays the internet: servers listen on
11.0.0.0/8 there, and the routers get addresses in 12.0.0.0/8. No link leads to the real network.
"""

import fcntl
import itertools
import os
import select
import struct
import threading
import time
from collections import deque
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

from harness.programs import Repo, Word, run

FORWARD = "echo 1 >/proc/sys/net/ipv4/ip_forward"
# A router that tracked a packet which came unasked would give the punch from inside another port.
RULES = """
add table ip home
add chain ip home outward {{ type nat hook postrouting priority 100; }}
add rule ip home outward oifname outside masquerade {ports}
add chain ip home to_router {{ type filter hook input priority 0; policy drop; }}
add rule ip home to_router iifname inside accept
add chain ip home through {{ type filter hook forward priority 0; policy drop; }}
add rule ip home through meta l4proto {protocols} iifname inside ct state new accept
add rule ip home through ct state established,related accept
"""
SET_TUN_INTERFACE = 0x400454CA
TUN_WITHOUT_HEADER = 0x1001


@dataclass
class LabRepo(Repo):
    prefix: list[Word] = field(default_factory=list)

    def words(self, *words: Word) -> list[Word]:
        return [*self.prefix, *super().words(*words)]


def enter(namespace: str) -> list[Word]:
    return ["nsenter", f"--net=/run/netns/{namespace}"]


def add_delay_line(near: str, far: str, seconds: float) -> None:
    """Two devices that are joined like a veth pair. Not every kernel has netem."""
    ends = [os.open("/dev/net/tun", os.O_RDWR) for _ in (near, far)]
    for end, name in zip(ends, (near, far), strict=True):
        fcntl.ioctl(
            end, SET_TUN_INTERFACE, struct.pack("16sH22x", name.encode(), TUN_WITHOUT_HEADER)
        )

    def carry() -> None:
        packets: deque[tuple[float, int, bytes]] = deque()
        while True:
            wait = max(0, packets[0][0] - time.monotonic()) if packets else None
            for end in select.select(ends, [], [], wait)[0]:
                other = ends[1 - ends.index(end)]
                packets.append((time.monotonic() + seconds, other, os.read(end, 65536)))
            while packets and packets[0][0] <= time.monotonic():
                # The other end may not be up yet.
                with suppress(OSError):
                    os.write(*packets.popleft()[1:])

    threading.Thread(target=carry, daemon=True).start()


class Machine:
    """`kind` is "public", "cone" or "symmetric". A cone keeps a socket's port for all destinations.

    The link to the internet takes `delay` seconds each way.
    """

    def __init__(self, lab: "Lab", number: int, kind: str, udp: bool, delay: float) -> None:
        self._lab = lab
        self._number = number
        self._name = f"machine{number}"
        self._router = self._name if kind == "public" else f"router{number}"
        self.prefix = enter(self._name)
        for name in {self._name, self._router}:
            run("ip", "netns", "add", name)
        if delay:
            add_delay_line(f"near{number}", "outside", delay)
        else:
            run("ip", "link", "add", f"near{number}", "type", "veth", "peer", "name", "outside")
        script = f"""ip link set outside netns {self._router}
            ip address add 12.{number}.0.1/24 dev near{number}
            ip link set near{number} up"""
        run("sh", "-ec", script)
        self._on(self._router, self._connect("outside", f"12.{number}.0", 2))
        if kind == "public":
            return
        script = f"""ip link add inside type veth peer name wire netns {self._name}
            ip address add 192.168.{number}.1/24 dev inside
            ip link set inside up
            {FORWARD}"""
        self._on(self._router, script)
        self._on(self._name, self._connect("wire", f"192.168.{number}", 2))
        rules = RULES.format(
            ports={"cone": "", "symmetric": "fully-random"}[kind],
            protocols="{ tcp, udp }" if udp else "tcp",
        )
        run(*enter(self._router), "nft", "-f", "-", input=rules.encode())

    @staticmethod
    def _connect(device: str, network: str, host: int) -> str:
        return f"""ip link set lo up
            ip address flush dev {device}
            ip address add {network}.{host}/24 dev {device}
            ip link set {device} up
            ip route replace default via {network}.1
            until ip link show {device} | grep -qE "state (UP|UNKNOWN)"; do sleep 0.01; done"""

    @staticmethod
    def _on(namespace: str, script: str) -> None:
        run(*enter(namespace), "sh", "-ec", script)

    def repo(self) -> LabRepo:
        return LabRepo(self._lab.new_folder(), self._lab.cleanup, prefix=self.prefix)

    def forget_mappings(self) -> None:
        """As when the router restarts."""
        self._on(self._router, "conntrack --flush")

    def move(self) -> None:
        """Gives it other addresses, inside and outside, as when a laptop joins another network."""
        self._on(self._router, self._connect("outside", f"12.{self._number}.0", 3))
        self._on(self._name, self._connect("wire", f"192.168.{self._number}", 3))
        self.forget_mappings()


class Lab:
    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        assert "DAGFERRY_ISOLATED" in os.environ
        self._folder = folder
        self.cleanup = cleanup
        self._machines = itertools.count(1)
        self._repos = itertools.count()
        run("sh", "-ec", f"mount -t tmpfs lab /run; {FORWARD}")

    def machine(self, kind: str = "cone", udp: bool = True, delay: float = 0) -> Machine:
        return Machine(self, next(self._machines), kind, udp, delay)

    def new_folder(self) -> Path:
        return self._folder / f"lab-repo{next(self._repos)}"
