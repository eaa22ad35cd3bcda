"""Looks for a secret where it must not be."""

from pathlib import Path


def files_that_hold(folder: Path, text: str) -> list[Path]:
    files = (path for path in folder.rglob("*") if path.is_file())
    return [path for path in files if text.encode() in path.read_bytes()]
