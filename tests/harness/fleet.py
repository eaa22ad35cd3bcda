"""A fleet's services, and nodes that share them."""

import itertools
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from harness.programs import Background, Repo, Word, until
from harness.s3_proxy import S3Proxy
from harness.services import Postgres, S3Server, use_s3_at

STORE = "s3://packs/fleet"


@dataclass
class FleetRepo(Repo):
    def words(self, *words: Word) -> list[Word]:
        return super().words("--store", STORE, "--catalog", Postgres.url, *words)


class Bucket:
    """The S3 server, which children reach through the proxy."""

    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        self.s3 = S3Server(folder / "s3", cleanup)
        self.proxy = S3Proxy()
        use_s3_at(self.proxy.port)

    def packs(self) -> dict[str, int]:
        return self.s3.sizes_in("packs", "fleet/packs/")


class Fleet(Bucket):
    def __init__(self, folder: Path, cleanup: ExitStack, *settings: str) -> None:
        super().__init__(folder, cleanup)
        self.postgres = Postgres(folder / "postgres", cleanup, *settings)
        self._paths = (folder / f"node{number}" for number in itertools.count())
        self._cleanup = cleanup

    def new_node(self) -> FleetRepo:
        return FleetRepo(next(self._paths), self._cleanup)

    def until_offered(self, root: str, *servers: Background) -> None:
        """A root that came through one node takes up to a second to reach the others."""

        def is_offered(server: Background) -> bool:
            with tempfile.TemporaryDirectory() as folder:
                words = ("ls", root, "--from", server.address)
                return Repo(Path(folder), self._cleanup).run(*words, expect=None).code == 0

        until(lambda: all(map(is_offered, servers)))
