"""The shared libraries that the package takes from the system."""

import os
import re
from pathlib import Path

PROGRAM = Path(__file__).parent / "bin" / "dagferry"
# Those that Debian does not name after their files.
_PACKAGES = {"libcrypto.so.3": "libssl3"}


def _package_of(library: str) -> str:
    name, _, version = library.lower().replace("_", "-").partition(".so.")
    return _PACKAGES.get(library, f"{name}{'-' if name[-1].isdigit() else ''}{version}")


def check_libraries() -> None:
    """Raises ImportError with all that the program lacks. The module needs no others."""
    import subprocess

    # The loader then lists the libraries, and does not run the program.
    variables = {**os.environ, "LD_TRACE_LOADED_OBJECTS": "1"}
    listed = subprocess.run([PROGRAM], env=variables, capture_output=True, text=True).stdout
    if missing := sorted(set(re.findall(r"(\S+) => not found", listed))):
        packages = " ".join(sorted(set(map(_package_of, missing))))
        raise ImportError(
            f"dagferry needs system libraries that are missing: {', '.join(missing)}\n"
            f"On Debian, install them with: sudo apt-get install {packages}"
        ) from None
