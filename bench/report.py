"""What a row has found, how that stands against its targets, and the tables that show it."""

import json
import re
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from harness.programs import ROOT
from rig import Sample, Samples, Usage

RESULTS = ROOT / "bench/results.json"
PAGE = ROOT / "docs/reference/performance.md"


@dataclass
class Figure:
    name: str
    value: float
    at_least: float | None = None
    at_most: float | None = None

    @property
    def is_missed(self) -> bool:
        return (self.at_least is not None and self.value < self.at_least) or (
            self.at_most is not None and self.value > self.at_most
        )

    def cells(self) -> list[str]:
        if self.at_least is not None:
            target = f"≥ {format_target(self.at_least)}"
        elif self.at_most is not None:
            target = f"≤ {format_target(self.at_most)}"
        else:
            return [format_number(self.value), "", ""]
        return [format_number(self.value), target, "**no**" if self.is_missed else "yes"]


@dataclass
class Comparison:
    ours: str
    theirs: str
    our_seconds: float
    their_seconds: float
    speed_ratio: float
    at_least: float | None

    @property
    def ratio(self) -> Figure:
        return Figure(self.theirs, self.speed_ratio, self.at_least)


@dataclass
class Result:
    """What one row has found. Only the comparisons and the figures are recorded."""

    samples: Samples = field(default_factory=dict)
    comparisons: list[Comparison] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    # Of a row that has no samples.
    runs: int = 1

    def speed(self, ours: str, theirs: str) -> float:
        return median_seconds(self.samples[theirs]) / median_seconds(self.samples[ours])

    def compare(self, ours: str, theirs: str, at_least: float | None = None) -> None:
        """Does nothing if the other program was left out."""
        if theirs in self.samples:
            mine, other = (median_seconds(self.samples[name]) for name in (ours, theirs))
            self.comparisons.append(Comparison(ours, theirs, mine, other, other / mine, at_least))

    def add(
        self, name: str, value: float, at_least: float | None = None, at_most: float | None = None
    ) -> None:
        self.figures.append(Figure(name, value, at_least, at_most))

    def peak_mebibytes(self, name: str) -> int:
        """Of any run and either end."""
        ends = [end for one in self.samples[name] for end in (one.sender, one.receiver) if end]
        return round(max(usage.peak_mebibytes for usage in ends))

    @property
    def is_missed(self) -> bool:
        return any(one.is_missed for one in self.figures + [c.ratio for c in self.comparisons])


@dataclass
class Record:
    """A row's result, with what is needed to judge it."""

    title: str
    version: str
    processor: str
    runs: int
    comparisons: list[Comparison]
    figures: list[Figure]


def median_seconds(samples: list[Sample]) -> float:
    return statistics.median(sample.seconds for sample in samples)


def format_number(value: float) -> str:
    """Counts are exact, and measurements have three digits."""
    if isinstance(value, int) or value >= 1000:
        return f"{value:,.0f}"
    return f"{value:.3g}"


def format_target(value: float) -> str:
    return f"{value:,.10g}"


def table(heads: Sequence[str], rows: Iterable[Sequence[str]], numbers_from: int) -> str:
    rule = ["---" if column < numbers_from else "--:" for column in range(len(heads))]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (heads, rule, *rows))


def usage_cells(usages: Sequence[Usage | None]) -> list[str]:
    known = [usage for usage in usages if usage]
    if not known:
        return ["", ""]
    cpu = statistics.median(usage.cpu_seconds for usage in known)
    peak = statistics.median(usage.peak_mebibytes for usage in known)
    return [f"{cpu:.2f}", f"{peak:.0f}" if peak else ""]


def samples_table(samples: Samples) -> str:
    heads = ("", "Seconds", "Least", "Most", "Sender's CPU", "MiB", "Receiver's CPU", "MiB")
    rows = []
    for name, runs in samples.items():
        times = [run.seconds for run in runs]
        rows.append(
            [
                name,
                *map(format_number, (statistics.median(times), min(times), max(times))),
                *usage_cells([run.sender for run in runs]),
                *usage_cells([run.receiver for run in runs]),
            ]
        )
    return table(heads, rows, 1)


def with_title(record: Record, rows: Iterable[list[str]]) -> list[list[str]]:
    return [["" if number else record.title, *cells] for number, cells in enumerate(rows)]


def comparisons_table(records: Iterable[Record]) -> str:
    def cells(one: Comparison) -> list[str]:
        seconds = map(format_number, (one.our_seconds, one.their_seconds))
        return [one.ours, one.theirs, *seconds, *one.ratio.cells()]

    heads = ("Work", "Ours", "Other", "Our seconds", "Its seconds", "Speed ratio", "Target", "Met")
    rows = [row for one in records for row in with_title(one, map(cells, one.comparisons))]
    return table(heads, rows, 3)


def figures_table(records: Iterable[Record]) -> str:
    rows = [
        row
        for record in records
        for row in with_title(record, ([one.name, *one.cells()] for one in record.figures))
    ]
    return table(("Work", "Figure", "Value", "Target", "Met"), rows, 2)


def origins_table(records: dict[str, Record]) -> str:
    rows = [
        [one.title, f"`{row}`", one.version, one.processor, str(one.runs)]
        for row, one in records.items()
    ]
    return table(("Work", "Row", "Version", "Processor", "Runs"), rows, 4)


def read_records(path: Path = RESULTS) -> dict[str, Record]:
    return {
        row: Record(
            stored["title"],
            stored["version"],
            stored["processor"],
            stored["runs"],
            [Comparison(**one) for one in stored["comparisons"]],
            [Figure(**one) for one in stored["figures"]],
        )
        for row, stored in json.loads(path.read_text()).items()
    }


def write_records(records: dict[str, Record], path: Path = RESULTS) -> None:
    stored = {row: asdict(record) for row, record in records.items()}
    path.write_text(json.dumps(stored, indent=1, ensure_ascii=False) + "\n")


def with_tables(page: str, records: dict[str, Record]) -> str:
    """The page, with each table between its two markers written anew."""
    tables = {
        "comparisons": comparisons_table(records.values()),
        "figures": figures_table(records.values()),
        "origins": origins_table(records),
    }
    for name, text in tables.items():
        start, end = f"<!-- Written by scripts/bench --record: {name} -->", "<!-- End -->"
        before, after = re.split(f"{start}.*?{end}", page, maxsplit=1, flags=re.S)
        page = f"{before}{start}\n\n{text}\n\n{end}{after}"
    return page
