"""The package's calls."""

import os
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal, Self

from . import _native, _repos
from ._calls import awaitable, call, check_process, under_way
from ._events import Events
from ._serving import Serving
from ._session import Session
from ._transfer import in_background
from ._values import Change, Entry, Error, OnProgress, Outcome, StrPath, Texts

Profile = Literal["unixfs-v1-2025", "unixfs-v0-2015", "sync"]


class Node:
    """One repo, with its peer ID and its connections. Safe to use from several threads.

    Without `repo`, it has a temporary one and a new peer ID, and so does each forked child that
    uses it. With `repo`, the peer ID, the names and the record of each copy last, but no other
    process can use that repo meanwhile. It is opened on first use, or on entering a `with` block.

    `network`, `routers` and `bootstrap` say who may be asked for providers, as the program's flags
    do. By default, $DAGFERRY_NETWORK decides.

    These arguments mean the same wherever they occur:

    - `what` is a CID, an ipfs:// or ipns:// link, a gateway's link, a ticket or "@NAME", each with
      an optional path.
    - `sources` are the addresses of peers and the URLs of gateways. With none, providers are
      looked for on the IPFS network.
    - `token` is for a peer that asks for one, or for a gateway that is the only source.
    - `timeout` is how many seconds may pass without progress. By default it is an hour.
    - `rate_limit` is in bytes a second.
    - `exclude` has patterns in gitignore's syntax.
    - `progress` is True for a bar on standard error, or a function that gets each `Progress`. If
      that raises, the call stops. In the asyncio and background forms, another thread calls it.

    Each call raises `Error` unless it has done all that it was asked to. Warnings go to the logger
    "dagferry".
    """

    def __init__(
        self,
        repo: StrPath | None = None,
        *,
        network: Literal["public", "none"] | None = None,
        routers: Texts = (),
        bootstrap: Texts = (),
    ) -> None:
        self._repo = None if repo is None else _absolute(repo)
        self._routing = {
            "network": network,
            "routers": as_list(routers),
            "bootstrap": as_list(bootstrap),
        }
        self._opened: Session | None = None
        self._is_closed = False
        # By process, because a fork may copy one that is held.
        self._locks: dict[int, threading.Lock] = {}

    def peer_id(self) -> str:
        """What other peers list in `allow` and `accept_push`."""
        return call(self._session().native.peer_id)

    def add(
        self,
        path: StrPath,
        *,
        name: str | None = None,
        profile: Profile | None = None,
        exclude: Texts = (),
        copy: bool = False,
        only_hash: bool = False,
        progress: OnProgress = False,
    ) -> str:
        """Hashes a file or a folder, and returns its CID. Of a CAR, it returns the first root.

        The repo refers to the files where they are, unless `copy` is set. With `name`, the path
        becomes the next version of that name. With `only_hash`, nothing is stored.
        """
        session = self._session()
        root = call(
            session.native.add,
            path=_absolute(path),
            name=name,
            profile=profile,
            exclude=exclude,
            copy=copy,
            only_hash=only_hash,
            progress=progress,
        )
        if not only_hash:
            session.added.update([root, f"@{name}"] if name else [root])
        return root

    def get(
        self,
        what: str,
        to: StrPath | None = None,
        *,
        sources: Texts = (),
        token: str | None = None,
        update: bool = False,
        delete: bool = False,
        overwrite: bool = False,
        dry_run: bool = False,
        exclude: Texts = (),
        car: bool = False,
        allow_expansion: bool = False,
        min_free: int | None = None,
        rate_limit: int | None = None,
        timeout: float | None = None,
        progress: OnProgress = False,
    ) -> Outcome:
        """Fetches a file or a folder to the path `to`, and verifies every block.

        By default the copy is named after `what`, in the working folder, and a CAR that a ticket
        grants stays a CAR. If the call is stopped or its process is killed, the same call
        moves only the rest.

        `update` brings an older copy up to date, and keeps your own edits as conflicts. With it,
        `delete` removes what the new version lacks, and `dry_run` only lists the changes.
        `overwrite` replaces files that are in the way. `car` writes a CAR archive. `min_free` is
        the number of bytes to leave free on the disk, and `allow_expansion` lets a DAG unpack to
        over 100 times its size. See `Node` for the other arguments.
        """
        request = _native.request(
            what=what, sources=sources, token=token, rate_limit=rate_limit, timeout=timeout
        )
        if to is None:
            to = request.copy_name() + (".car" if car and not request.is_car() else "")
            car = car or request.is_car()
        path = _absolute(to)
        with self._session_to_write(path, None if sources else what) as session:
            return call(
                session.native.get,
                request,
                to=path,
                update=update,
                delete=delete,
                overwrite=overwrite,
                dry_run=dry_run,
                exclude=exclude,
                car=car,
                allow_expansion=allow_expansion,
                min_free=min_free,
                progress=progress,
            )

    def push(
        self,
        what: StrPath,
        to: Texts,
        *,
        token: str | None = None,
        exclude: Texts = (),
        rate_limit: int | None = None,
        timeout: float | None = None,
        progress: OnProgress = False,
    ) -> Outcome:
        """Sends a path, or a CID that was added, to the peer that has the address `to`.

        The peer must accept pushes from this node's peer ID, or from any. It gets only what it
        lacks. See `Node` for the other arguments.
        """
        source: dict[str, StrPath] = {"root": what}
        if _is_path(what):
            path = Path(os.path.abspath(what))
            # A CAR is pushed as the DAG inside it.
            is_car = path.suffix == ".car" and path.is_file()
            source = {"path": _absolute(what), "called": path.stem if is_car else path.name}
        else:
            _parse_operand(what)
        return call(
            self._session().native.push,
            to=to,
            token=token,
            exclude=exclude,
            rate_limit=rate_limit,
            timeout=timeout,
            progress=progress,
            **source,
        )

    def serve(
        self,
        *paths: StrPath,
        listen: Texts = (),
        name: str | None = None,
        watch: bool = False,
        profile: Profile | None = None,
        exclude: Texts = (),
        allow: Texts | None = None,
        tokens: Texts = (),
        accept_push: Texts = (),
        inbox: StrPath | None = None,
        push_quota: int | None = None,
        relays: Texts = (),
        announce: bool = False,
        progress: OnProgress = False,
    ) -> Serving:
        """Hashes the paths, and offers them in the background. With none, it offers all that is
        added or pushed to the node.

        It listens on every interface, unless `listen` has multiaddrs like "/ip4/127.0.0.1/tcp/0".
        Anyone who has a CID may fetch it, unless `allow` lists peer IDs or `tokens` are given.
        `name` publishes the path as "@NAME", and `watch` does so again whenever it changes.

        `accept_push` has the IDs of the peers that may push, or "any". Their pushes, of up to
        `push_quota` bytes, are written into the folder `inbox`. `relays` are the addresses of
        relays to be reached through, and `announce` makes the roots known in the DHT.
        """
        if accept_push and inbox is None and self._repo is None:
            message = "pushes would be lost with the temporary repo; give an inbox, or Node(repo)"
            raise Error("invalid_argument", message)
        return Serving(
            self._session(),
            progress,
            paths=map(_absolute, paths),
            listen=listen,
            name=name,
            watch=watch,
            profile=profile,
            exclude=exclude,
            allow=allow,
            tokens=tokens,
            accept_push=accept_push,
            inbox=None if inbox is None else _absolute(inbox),
            push_quota=push_quota,
            relays=relays,
            announce=announce,
        )

    def ls(
        self,
        what: str,
        *,
        sources: Texts = (),
        token: str | None = None,
        timeout: float | None = None,
    ) -> list[Entry]:
        """Lists a folder, or a file by itself, without fetching the files. See `Node`."""
        request = _native.request(what=what, sources=sources, token=token, timeout=timeout)
        return call(self._session().native.ls, request)

    def diff(
        self,
        before: StrPath,
        after: StrPath,
        *,
        sources: Texts = (),
        token: str | None = None,
        exclude: Texts = (),
        timeout: float | None = None,
        progress: OnProgress = False,
    ) -> list[Change]:
        """Compares two trees, each a path or anything that `get` takes, by their kinds and bytes.

        It fetches only blocks that differ, and stores none. See `Node` for the other arguments.
        """
        options = {"sources": as_list(sources), "token": token, "timeout": timeout}
        sides = {
            name: _absolute(side) if _is_path(side) else _parse_operand(side, **options)
            for name, side in (("before", before), ("after", after))
        }
        return call(self._session().native.diff, exclude=exclude, progress=progress, **sides)

    def events(self, *, peer: str | None = None, blocks: bool = False) -> Events:
        """What happens from now on, with all peers or with one. `blocks` adds each block's."""
        return Events(self._session(), peer, blocks)

    def close(self) -> None:
        """Stops the node's calls, transfers and offers, and waits until they have saved."""
        with self._lock():
            self._is_closed = True
        if self._opened:
            self._opened.close()

    add_async = awaitable(add)
    close_async = awaitable(close)
    diff_async = awaitable(diff)
    get_async = awaitable(get)
    ls_async = awaitable(ls)
    push_async = awaitable(push)
    serve_async = awaitable(serve)
    start_get = in_background(get)
    start_push = in_background(push)

    def __enter__(self) -> Self:
        self._session()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return await awaitable(self.__enter__)()

    async def __aexit__(self, *_: object) -> None:
        await self.close_async()

    def __getstate__(self) -> dict[str, object]:
        """A copy in another process opens its repo by itself."""
        return {**vars(self), "_opened": None, "_locks": {}}

    def _lock(self) -> threading.Lock:
        return self._locks.setdefault(os.getpid(), threading.Lock())

    def _session(self) -> Session:
        with self._lock():
            if self._is_closed:
                raise Error("invalid_argument", "the node is closed")
            if self._opened and self._repo is not None:
                check_process(self._opened.pid, "a node that has a repo of its own")
            if not self._opened or self._opened.pid != os.getpid():
                with under_way():
                    self._opened = Session(self._repo or _repos.temporary(), **self._routing)
            return self._opened

    @contextmanager
    def _session_to_write(self, path: str, unsourced: str | None) -> Iterator[Session]:
        """`unsourced` is what is to be written there, if no source was given for it."""
        yield self._session()


class _DefaultNode(Node):
    """A temporary repo cannot resume or update a copy, so each copy has a repo of its own."""

    @contextmanager
    def _session_to_write(self, path: str, unsourced: str | None) -> Iterator[Session]:
        own = self._opened
        if unsourced and own and own.pid == os.getpid() and unsourced.split("/")[0] in own.added:
            yield own
            return
        repo = _repos.DestinationRepo(path)
        try:
            session = Session(repo)
        except Error as error:
            if error.code != "repo_in_use":
                raise
            raise Error("exists", f"another transfer is writing {path!r}") from None
        with closing(session), repo.writing():
            yield session

    def __reduce__(self) -> str:
        return "default_node"


def as_list(texts: Texts) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def _absolute(path: StrPath) -> str:
    """It keeps a closing slash, which makes a single file go into that folder."""
    if not (text := os.fspath(path)):
        raise Error("invalid_argument", "the path is empty")
    return text if os.path.isabs(text) else os.path.join(os.getcwd(), text)


def _is_path(operand: StrPath) -> bool:
    return not isinstance(operand, str) or os.path.lexists(operand)


def _parse_operand(operand: StrPath, **options: object) -> _native.Request:
    try:
        return _native.request(what=operand, **options)
    except Error as error:
        raise Error(error.code, f"there is no such path, and as a CID: {error}") from None


default_node: Node = _DefaultNode()
