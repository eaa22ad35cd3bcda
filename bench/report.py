"""Medians and ratios, as Markdown and as a plot."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape

from rig import Sample, Samples, Usage


def median_seconds(samples: list[Sample]) -> float:
    return statistics.median(sample.seconds for sample in samples)


def format_seconds(seconds: float) -> str:
    return f"{seconds:#.3g}".rstrip(".")


def format_usage(usages: Sequence[Usage | None]) -> str:
    known = [usage for usage in usages if usage]
    if not known:
        return ""
    cpu = statistics.median(usage.cpu_seconds for usage in known)
    return f"{cpu:.2f} s, {statistics.median(usage.peak_mebibytes for usage in known):.0f} MiB"


@dataclass
class Race:
    """The samples of one row, and how they stand against its targets."""

    samples: Samples
    verdicts: list[str] = field(default_factory=list)

    def judge(self, finding: str, target: str, is_met: bool) -> None:
        self.verdicts.append(f"{finding} (target: {target}{'' if is_met else ', MISSED'})")

    def speed(self, ours: str, theirs: str) -> float:
        return median_seconds(self.samples[theirs]) / median_seconds(self.samples[ours])

    def expect(self, ours: str, theirs: str, at_least: float) -> None:
        if theirs in self.samples:
            ratio = self.speed(ours, theirs)
            finding = f"{ours}: {ratio:.2f} times the speed of {theirs}"
            self.judge(finding, f"{at_least:g}", ratio >= at_least)

    def expect_memory(self, name: str, at_most: int, receiver_too: bool = True) -> None:
        samples = self.samples[name]
        ends = [one.sender for one in samples] + [one.receiver for one in samples if receiver_too]
        peak = max(usage.peak_mebibytes for usage in ends if usage)
        self.judge(f"{name}: at most {peak:.0f} MiB in any run", str(at_most), peak <= at_most)

    def markdown(self) -> str:
        lines = ["| | Seconds | Spread | Sender | Receiver |", "|---|--:|--:|--:|--:|"]
        for name, samples in self.samples.items():
            times = sorted(sample.seconds for sample in samples)
            cells = (
                name,
                format_seconds(median_seconds(samples)),
                f"{format_seconds(times[0])} to {format_seconds(times[-1])}",
                format_usage([sample.sender for sample in samples]),
                format_usage([sample.receiver for sample in samples]),
            )
            lines.append(f"| {' | '.join(cells)} |")
        return "\n".join([*lines, "", *(f"- {verdict}" for verdict in self.verdicts)])


PANEL_WIDTH, LABEL_WIDTH, BAR_WIDTH, LINE = 460, 130, 250, 20


def draw_panel(title: str, race: Race) -> list[str]:
    longest = max(sample.seconds for samples in race.samples.values() for sample in samples)
    shapes = [f'<text y="{LINE - 6}" font-weight="600">{escape(title)}</text>']
    for line, (name, samples) in enumerate(race.samples.items(), 1):
        seconds = median_seconds(samples)
        ends = sorted(LABEL_WIDTH + one.seconds / longest * BAR_WIDTH for one in samples)
        colour, top = "#0b7a75" if name.startswith("dagferry") else "#b4bcc4", line * LINE
        shapes += [
            f'<text x="{LABEL_WIDTH - 8}" y="{top + 12}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{LABEL_WIDTH}" y="{top}" width="{seconds / longest * BAR_WIDTH:.1f}"'
            f' height="15" fill="{colour}"/>',
            f'<path d="M{ends[0]:.1f} {top + 7.5}H{ends[-1]:.1f}" stroke="#1c2430"/>',
            f'<text x="{ends[-1] + 6:.1f}" y="{top + 12}">{format_seconds(seconds)} s</text>',
        ]
    return shapes


def plot(races: dict[str, Race]) -> str:
    """An SVG with a panel for each row. A bar is a median, and the line on it the spread."""
    bottoms = [12, 12]
    shapes = []
    for title, race in races.items():
        column = bottoms.index(min(bottoms))
        shapes.append(f'<g transform="translate({16 + column * PANEL_WIDTH} {bottoms[column]})">')
        shapes += [*draw_panel(title, race), "</g>"]
        bottoms[column] += (len(race.samples) + 2) * LINE
    size = f'width="{2 * PANEL_WIDTH + 16}" height="{max(bottoms)}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif"'
            ' font-size="13" fill="#1c2430">',
            "<title>Median seconds for each row; shorter is better</title>",
            f'<rect {size} fill="#fff"/>',
            *shapes,
            "</svg>\n",
        ]
    )
