"""The `dagferry` command."""

import os
import sys

from . import _system


def main() -> None:
    try:
        _system.check_libraries()
    except ImportError as error:
        sys.exit(str(error))
    os.execv(_system.PROGRAM, ["dagferry", *sys.argv[1:]])


if __name__ == "__main__":
    main()
