"""Runs Python programs that use the installed package."""

import sys
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import pytest

from harness.manual import examples
from harness.programs import ROOT, Finished, Word, run

E = TypeVar("E", bound=Exception)

README_EXAMPLE = examples(ROOT, "python")["README-0"]


def raised(kind: type[E], call: Callable[..., object], *arguments: Any, **options: Any) -> E:
    with pytest.raises(kind) as caught:
        call(*arguments, **options)
    return caught.value


def script(source: str, *words: Word) -> list[Word]:
    return [sys.executable, "-uc", "import dagferry, sys\n" + textwrap.dedent(source), *words]


def run_script(source: str, *words: Word, **options: Any) -> Finished:
    return run(*script(source, *words), **options)


def check_readme_example(python: Word) -> None:
    Path("example.py").write_text(README_EXAMPLE)
    finished = run(python, "example.py")
    assert finished.text.split() == ["rain", "0", "612", "1", "580"]
    assert "100%" in finished.stderr
    assert Path("copy.parquet").read_bytes() == Path("table.parquet").read_bytes()
