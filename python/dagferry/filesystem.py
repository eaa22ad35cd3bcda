"""The fsspec file system `dagferry://`."""

import errno
import os
import threading
from typing import Any, NoReturn

from fsspec.spec import AbstractBufferedFile, AbstractFileSystem

from . import _native
from ._calls import call
from ._node import Node, as_list, default_node
from ._session import Session, keys
from ._values import Entry, Error, Texts

# Smaller reads share one call to the library, which does the reading ahead.
_BLOCK_BYTES = 64 << 10
_TYPES = {"file": "file", "folder": "directory"}


def _split(path: str) -> tuple[str, list[str]]:
    """Into what `get` would take, and the names under that."""
    top, *names = [name for name in path.split("/") if name] or [""]
    if top in ("ipfs", "ipns") and names:
        return f"/{top}/{names[0]}", names[1:]
    return top, names


def _os_error(number: int, path: str) -> OSError:
    # A ticket holds a secret, so only what follows it is repeated.
    return OSError(number, os.strerror(number), "/".join(["...", *_split(path)[1]]))


def _details(path: str, entry: Entry) -> dict[str, Any]:
    kind = _TYPES.get(entry.type, "other")
    return {"name": path, "size": entry.size or 0, "type": kind, "cid": entry.cid}


class DagferryFileSystem(AbstractFileSystem):  # type: ignore[misc]
    """Reads files under a root, fetches only the blocks that it needs, and verifies each.

    A path begins with a CID, a ticket, "@NAME" or "ipns/NAME". Each instance resolves a name once,
    so all that it reads is of one version, until `invalidate_cache` is called. `sources`, `token`
    and `timeout` are as in `dagferry.Node`. With `node`, it uses that node's peer ID and repo.

    FileNotFoundError means that the verified folder has no such entry. All trouble with sources is
    a `dagferry.Error`, also in `exists`.
    """

    protocol = "dagferry"
    # A shared instance would never see a name's next version. The node keeps the blocks anyway.
    cachable = False

    def __init__(
        self,
        sources: Texts = (),
        token: str | None = None,
        timeout: float | None = None,
        node: Node = default_node,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self._node = node
        self._options = {"sources": as_list(sources), "token": token, "timeout": timeout}
        self._tops: dict[str, _native.Request] = {}

    def _request(self, path: str) -> tuple[Session, _native.Request]:
        session = self._node._session()
        top, names = _split(path)
        if (request := self._tops.get(top)) is None:
            request = call(session.native.resolve, _native.request(what=top, **self._options))
            request = self._tops.setdefault(top, request)
        return session, request.under(names)

    def _find(self, path: str) -> Entry | None:
        session, request = self._request(path)
        return call(session.native.find, request)

    def _type_of(self, path: str) -> str | None:
        try:
            return str(self.info(path)["type"])
        except FileNotFoundError:
            return None

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        path = self._strip_protocol(path)
        if listed := self.dircache.get(self._parent(path), {}).get(path):
            return dict(listed)
        if entry := self._find(path):
            return _details(path, entry)
        raise _os_error(errno.ENOENT, path)

    def ls(self, path: str, detail: bool = True, **_: Any) -> list[Any]:
        path = self._strip_protocol(path)
        if (listing := self.dircache.get(path)) is None:
            top = self.info(path)
            listing = self._list(path) if top["type"] == "directory" else {path: top}
        return [dict(one) for one in listing.values()] if detail else list(listing)

    def _list(self, path: str) -> dict[str, dict[str, Any]]:
        session, request = self._request(path)
        listing = {}
        for entry in call(session.native.ls, request):
            # fsspec would follow such a name out of the folder that it copies to.
            if entry.name in ("", ".", "..") or "/" in entry.name or "\0" in entry.name:
                raise Error("unsafe_name", f"refused the unsafe name {entry.name!r} in the DAG")
            # It might be a folder, whose files a search would then pass over.
            if entry.type == "missing":
                raise Error("not_found", f"block {entry.cid}, of {entry.name!r}, was not found")
            listing[f"{path}/{entry.name}"] = _details(f"{path}/{entry.name}", entry)
        self.dircache[path] = listing
        return listing

    # fsspec's own three answer False after any failure.
    def exists(self, path: str, **_: Any) -> bool:
        return self._type_of(path) is not None

    def isfile(self, path: str) -> bool:
        return self._type_of(path) == "file"

    def isdir(self, path: str) -> bool:
        return self._type_of(path) == "directory"

    def invalidate_cache(self, path: str | None = None) -> None:
        self._tops.clear()
        self.dircache.clear()

    def _open(self, path: str, mode: str = "rb", **options: Any) -> "DagferryFile":
        if mode != "rb":
            self._refuse(path)
        return DagferryFile(self, path, **options)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    mkdir = makedirs = rmdir = rm = rm_file = cp_file = mv = _refuse


class DagferryFile(AbstractBufferedFile):  # type: ignore[misc]
    """It stays usable in a forked child, which opens the file again."""

    def __init__(
        self, fs: DagferryFileSystem, path: str, block_size: int | None = None, **options: Any
    ) -> None:
        entry = fs._find(path)
        if entry is None or entry.type == "folder":
            raise _os_error(errno.EISDIR if entry else errno.ENOENT, path)
        self.fs = fs
        self._request = fs._request(path)[1]
        self._key = next(keys)
        options["size"] = self._open_here()
        super().__init__(fs, path, "rb", block_size or _BLOCK_BYTES, **options)
        self._details = _details(path, entry)

    def _open_here(self) -> int:
        session: Session = self.fs._node._session()
        try:
            size = call(session.native.open_file, self._key, self._request)
        except BaseException:
            session.native.drop(self._key)
            raise
        self._session, self._lock = session, threading.Lock()
        return size

    def _fetch_range(self, start: int, end: int) -> bytes:
        if self._session.pid != os.getpid():
            self._open_here()
        size = max(min(end, self.size) - start, 0)
        with self._lock:
            return call(self._session.native.read, self._key, start, size) if size else b""

    def read(self, length: int | None = -1) -> bytes:
        wanted = self.size if length is None or length < 0 else int(length)
        if self.closed or wanted <= self.blocksize:
            return bytes(super().read(length))
        # fsspec's buffer would cost two more copies.
        data = self._fetch_range(self.loc, self.loc + wanted)
        self.loc += len(data)
        return data

    def close(self) -> None:
        if not self.closed and not getattr(self, "_unclosable", False):
            self._session.native.drop(self._key)
        super().close()
