"""Moves files, folders and IPLD DAGs between machines, verified and resumable, with no daemon.

The functions of this module are the methods of a `Node` that needs no setting up. They work in any
number of processes at once, also beside a running `dagferry serve`. Paths like
"dagferry://CID/table.parquet" can be read wherever fsspec is understood.
"""

from . import _system

try:
    from . import _native
except ImportError:
    _system.check_libraries()
    raise

from ._events import Events
from ._node import Node
from ._node import default_node as _node
from ._serving import Serving
from ._transfer import Transfer
from ._values import Change, Entry, Error, Event, Outcome, Progress

__version__ = _native.version

add = _node.add
add_async = _node.add_async
diff = _node.diff
diff_async = _node.diff_async
get = _node.get
get_async = _node.get_async
ls = _node.ls
ls_async = _node.ls_async
push = _node.push
push_async = _node.push_async
serve = _node.serve
serve_async = _node.serve_async
start_get = _node.start_get
start_push = _node.start_push

__all__ = [
    "Change",
    "Entry",
    "Error",
    "Event",
    "Events",
    "Node",
    "Outcome",
    "Progress",
    "Serving",
    "Transfer",
    "add",
    "add_async",
    "diff",
    "diff_async",
    "get",
    "get_async",
    "ls",
    "ls_async",
    "push",
    "push_async",
    "serve",
    "serve_async",
    "start_get",
    "start_push",
]
