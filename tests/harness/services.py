"""Real PostgreSQL and S3 servers, in a namespace with no way out: their defaults call home."""

import io
import json
import os
import signal
import socket
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

from minio import Minio, S3Error
from minio.error import ServerError
from urllib3 import PoolManager

from harness.programs import Word, run, until

KEY_ID, SECRET_KEY = "dummy-key", "dummy-secret-of-s3"
PASSWORD = "dummy-secret-of-postgres"
S3_PORT = 9000
# PostgreSQL refuses to run as root, which is who we are in the namespace.
AS_USER = ("unshare", "--map-user=1", "--map-group=1")


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def start_service(log: Path, *words: Word, **variables: str) -> subprocess.Popen[bytes]:
    assert "DAGFERRY_ISOLATED" in os.environ
    with log.open("ab") as output:
        return subprocess.Popen(
            list(map(str, words)), stdout=output, stderr=output, env=os.environ | variables
        )


class Postgres:
    url = f"postgresql://dagferry:{PASSWORD}@127.0.0.1/postgres"

    def __init__(self, folder: Path, cleanup: ExitStack, *settings: str) -> None:
        self._programs = Path(os.environ["DAGFERRY_POSTGRES"])
        self._folder = folder
        self._settings = [f"--{one}" for one in ("unix_socket_directories=", *settings)]
        password = folder.with_suffix(".password")
        password.write_text(PASSWORD)
        options = ("--no-sync", "--no-locale", "--auth=scram-sha-256", "--username=dagferry")
        run(*AS_USER, self._programs / "initdb", *options, f"--pwfile={password}", folder)
        self.start()
        cleanup.callback(self.crash)

    def start(self) -> None:
        log, program = self._folder.with_suffix(".log"), self._programs / "postgres"
        self._server = start_service(log, *AS_USER, program, "-D", self._folder, *self._settings)
        until(lambda: run(self._programs / "pg_isready", "-h", "127.0.0.1", expect=None).code == 0)

    def crash(self) -> None:
        """It ends with no checkpoint, and recovers from its log at the next start."""
        self._server.send_signal(signal.SIGQUIT)
        self._server.wait()

    def query(self, sql: str) -> str:
        variables = os.environ | {"PGOPTIONS": "--search_path=dagferry,public"}
        return run(self._programs / "psql", "-XqAt", "-c", sql, self.url, env=variables).text


class S3Server:
    """MinIO, or SeaweedFS if DAGFERRY_SEAWEEDFS names its program. It has two buckets."""

    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        folder.mkdir()
        is_minio = "DAGFERRY_SEAWEEDFS" not in os.environ
        server = self._start_minio(folder) if is_minio else self._start_seaweedfs(folder)
        cleanup.callback(server.wait)
        cleanup.callback(server.kill)
        # A server that is still starting asks for a retry in a minute.
        http = PoolManager(retries=False, maxsize=4)
        self.client = Minio(
            f"127.0.0.1:{S3_PORT}", KEY_ID, SECRET_KEY, secure=False, http_client=http
        )
        until(lambda: is_listening(S3_PORT) and all(map(self._prepare, ("packs", "datasets"))))

    @staticmethod
    def _start_minio(folder: Path) -> subprocess.Popen[bytes]:
        return start_service(
            folder.with_suffix(".log"),
            *(os.environ["DAGFERRY_MINIO"], "server", folder, "--address", f"127.0.0.1:{S3_PORT}"),
            *("--certs-dir", folder.with_suffix(".certs")),
            MINIO_ROOT_USER=KEY_ID,
            MINIO_ROOT_PASSWORD=SECRET_KEY,
            MINIO_UPDATE="off",
            MINIO_BROWSER="off",
        )

    @staticmethod
    def _start_seaweedfs(folder: Path) -> subprocess.Popen[bytes]:
        keys = [{"accessKey": KEY_ID, "secretKey": SECRET_KEY}]
        identity = {"name": "test", "credentials": keys, "actions": ["Admin"]}
        config = folder.with_suffix(".json")
        config.write_text(json.dumps({"identities": [identity]}))
        return start_service(
            folder.with_suffix(".log"),
            *(os.environ["DAGFERRY_SEAWEEDFS"], "server", f"-dir={folder}", "-ip=127.0.0.1"),
            *("-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=100"),
            *("-s3", f"-s3.port={S3_PORT}", f"-s3.config={config}"),
        )

    def _prepare(self, bucket: str) -> bool:
        """SeaweedFS makes buckets before it can store objects."""
        with suppress(S3Error, ServerError):
            if not self.client.bucket_exists(bucket):
                self.client.make_bucket(bucket)
            self.client.put_object(bucket, "probe", io.BytesIO(bytes(4096)), 4096)
            self.client.remove_object(bucket, "probe")
            return True
        return False

    def upload(self, path: Path, key: str) -> str:
        """Of a file or a folder, into `datasets`. Returns its URL."""
        for file in (one for one in (path, *path.rglob("*")) if one.is_file()):
            self.client.fput_object("datasets", str(key / file.relative_to(path)), str(file))
        return f"s3://datasets/{key}"

    def sizes_in(self, bucket: str, prefix: str = "") -> dict[str, int]:
        listed = self.client.list_objects(bucket, prefix, recursive=True)
        return {one.object_name or "": one.size or 0 for one in listed if not one.is_dir}


def use_s3_at(port: int) -> None:
    """For every child from now on."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(
        AWS_ENDPOINT_URL=f"http://127.0.0.1:{port}",
        AWS_ACCESS_KEY_ID=KEY_ID,
        AWS_SECRET_ACCESS_KEY=SECRET_KEY,
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    )
