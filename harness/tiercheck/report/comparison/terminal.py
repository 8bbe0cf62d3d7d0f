"""A comparison in a terminal or a CI log. It opens with the harm, and ends with the answer."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from tiercheck.catalogue.model import Impact
from tiercheck.report.comparison.model import (
    UNJUDGED_KEY,
    Agreement,
    Change,
    Column,
    Comparison,
    Ranking,
    Row,
)
from tiercheck.report.text import one_line
from tiercheck.report.views.outline import LEFT_OUT, spoken
from tiercheck.report.views.terminal import encodable, style_of

# For when the runs are too many for words.
_LETTERS = {
    "pass": "+",
    "partial": "~",
    "fail": "F",
    "error": "E",
    "inconclusive": "?",
    "known": "K",
    "not-run": "N",
    "unsupported": "U",
    "not-applicable": "-",
    LEFT_OUT: ".",
    "unchecked": ".",
    "yes": "+",
    "no": "x",
    "not stated": ".",
    "shown": "X",
    "listed": "L",
    "absent": "+",
    "hidden": "H",
    "not offered": "U",
    "not judged": ".",
}
_STYLES = {
    **dict.fromkeys(("yes", "absent"), "green"),
    **dict.fromkeys(("not stated", "not offered", "not judged"), "dim"),
    "shown": "red",
}
_HAS = {True: "yes", False: "no", None: "not stated"}
_AGREEMENT_STYLES = {Agreement.DIFFERS: "bold", Agreement.NOT_MEASURED: "dim"}
_AGREEMENT_WIDTH = len(Agreement.NOT_MEASURED.words)
_LEAST_TITLE_WIDTH = 16
_LEAST_ROOM_FOR_NAMES = 72  # a narrow terminal rather cuts the titles than loses the names
_IMPACT_WIDTH = max(map(len, Impact))
_LOG_WIDTH = 120


def print_comparison(comparison: Comparison, console: Console, *, only_differences: bool) -> None:
    view = _View(comparison, console)
    lines = [
        *view.runs(),
        *view.harms(),
        *view.products(),
        *view.releases(),
        *view.defects(only_differences),
        *view.capabilities(),
        *view.matrix(only_differences),
        *view.promises(),
        *view.ending(),
    ]
    console.print(Text("\n").join(lines), soft_wrap=True)


def _columns(runs: Sequence[Column], room: int) -> tuple[list[str], list[int], bool]:
    """Heads, widths and whether cells hold words: the most telling that has room."""
    words = [max(map(len, ("not offered", *run.counts, *run.promises.values()))) for run in runs]
    labels, names = [one_line(run.label) for run in runs], _short_names(runs)
    for heads in (labels, names):
        widths = [max(cell_len(head) + 1, word) for head, word in zip(heads, words, strict=True)]
        if sum(widths) + len(runs) <= room:
            return heads, widths, True
    if sum(widths := list(map(cell_len, names))) + len(runs) <= max(room, _LEAST_ROOM_FOR_NAMES):
        return names, widths, False
    numbers = [str(number) for number in range(1, len(runs) + 1)]
    return numbers, [len(numbers[-1])] * len(runs), False


def _short_names(runs: Sequence[Column]) -> list[str]:
    """The product's name or else the version, whichever tells a run from all the others."""
    uses = Counter(word for run in runs for word in (run.target.name, run.target.version))
    return [
        one_line(
            next((w for w in (r.target.name, r.target.version) if w and uses[w] == 1), r.label)
        )
        for r in runs
    ]


class _View:
    def __init__(self, comparison: Comparison, console: Console) -> None:
        self._comparison = comparison
        self._console = console
        ids = (cell_len(one_line(row.requirement)) for row in comparison.requirements)
        self._id_width = max([8, *ids])
        width = console.width if console.is_terminal else _LOG_WIDTH
        room = width - self._id_width - _AGREEMENT_WIDTH - _LEAST_TITLE_WIDTH
        self._heads, self._widths, self._has_words = _columns(comparison.runs, room)
        self._used_letters: dict[str, None] = {}

    def runs(self) -> Iterator[Text]:
        for number, run in enumerate(self._comparison.runs, 1):
            target = run.target
            facts = {
                "version": target.version,
                "store": target.store,
                "plugin": target.plugin,
                "profile": run.profile,
            }
            tally = ", ".join(f"{count} {spoken(name)}" for name, count in run.counts.items())
            yield self._text(f"[{number}] {run.label}", "bold") + Text(
                f": {run.headline} ({tally or 'no results'})"
            )
            told = ", ".join(f"{name} {value}" for name, value in facts.items() if value)
            yield Text("    ") + self._text(f"{told}; from {run.origin}", "dim")

    def harms(self) -> Iterator[Text]:
        runs = self._comparison.runs
        rows = {f"  {i.plural}": [run.harm(i) for run in runs] for i in Impact}
        rows["Requirements judged"] = [str(run.judged_requirements) for run in runs]
        rows = {"Defects that": self._heads} | rows
        widths = [max(map(cell_len, column)) + 1 for column in zip(*rows.values(), strict=True)]
        yield Text()
        for name, cells in rows.items():
            padded = map(self._padded, (name, *cells), (_IMPACT_WIDTH + 2, *widths))
            line = Text.assemble(*padded, style="bold" if cells is self._heads else "")
            line.rstrip()
            yield line
        if any(any(run.unjudged_defects.values()) for run in runs):
            yield Text(UNJUDGED_KEY, "dim")

    def products(self) -> Iterator[Text]:
        if self._comparison.products:
            yield from (Text(), Text("Between products", "bold"))
        for ranking in self._comparison.products:
            yield from self._ranking(ranking)

    def releases(self) -> Iterator[Text]:
        comparison = self._comparison
        for step in comparison.releases:
            older, newer = (comparison.runs[side.run].label for side in step.ranking.sides)
            yield from (Text(), self._text(f"From {older} to {newer}", "bold"))
            yield from self._ranking(step.ranking)
            for heading, names in step.lists().items():
                yield Text(f"  {heading}: {len(names)}", "bold" if names else "dim")
                # Among many runs, the table of defects tells the rest.
                if len(comparison.runs) == 2 or names in (step.fixed, step.new):
                    for row in comparison.defects_named(names):
                        yield Text(f"    {row.impact.words:{_IMPACT_WIDTH}} ") + self._text(
                            row.label
                        )

    def defects(self, only_differences: bool) -> Iterator[Text]:
        comparison = self._comparison
        if len(comparison.runs) == 2 and comparison.releases:
            return  # the lists have named them all
        for impact in Impact:
            rows = [row for row in comparison.defects if row.impact is impact]
            if rows := [r for r in rows if len(set(r.cells)) > 1 or not only_differences]:
                yield from self._heading(f"Defects that {impact.plural}")
            for row in rows:
                presences = [cell.presence.words for cell in row.cells]
                yield self._line(row.requirements[0], presences, self._text(row.label))

    def _ranking(self, ranking: Ranking) -> Iterator[Text]:
        yield Text("  ") + self._text(ranking.answer)
        for features in self._comparison.features(ranking):
            yield Text("    ") + self._text(features, "dim")

    def capabilities(self) -> Iterator[Text]:
        if capabilities := self._comparison.capabilities():
            yield from self._heading("Capabilities")
        for name, has in capabilities.items():
            yield self._line("", [_HAS[each] for each in has], self._text(name))

    def matrix(self, only_differences: bool) -> Iterator[Text]:
        for area in self._comparison.areas:
            rows = self._comparison.rows_of(area)
            if rows := [
                r for r in rows if r.agreement is Agreement.DIFFERS or not only_differences
            ]:
                yield from self._heading(f"{area.id} {area.title}")
                for row in rows:
                    yield from (self._row(row), *self._tallies(row))

    def promises(self) -> Iterator[Text]:
        if areas := [area for area in self._comparison.areas if area.promise]:
            yield from self._heading("Headline promises")
        for area in areas:
            standings = [run.promises.get(area.id, "unchecked") for run in self._comparison.runs]
            yield self._line(area.id, standings, self._text(area.promise or ""))

    def ending(self) -> Iterator[Text]:
        comparison = self._comparison
        if self._used_letters:
            key = ", ".join(f"{_LETTERS[word]} {spoken(word)}" for word in self._used_letters)
            yield from (Text(), Text(f"Key: {key}", "dim"))
        yield from self._changes("Better", comparison.improvements, "bold green")
        yield from self._changes("Worse", comparison.regressions, "bold red")
        yield Text()
        for warning in comparison.warnings:
            yield self._text(f"Warning: {warning}", "yellow")
        yield Text(comparison.conclusion, "bold")
        if len(rankings := comparison.rankings()) == 1:
            yield self._text(rankings[0].answer, "bold")

    def _changes(self, word: str, changes: Sequence[Change], style: str) -> Iterator[Text]:
        first, last = self._comparison.runs[0].label, self._comparison.runs[-1].label
        if changes:
            yield from (Text(), self._text(f"{word} in {last} than in {first}", style))
        for change in changes:
            way = " -> ".join(spoken(each or LEFT_OUT) for each in (change.before, change.after))
            yield self._padded(change.requirement, self._id_width) + self._text(
                f"{way}: {change.reason}"
            )

    def _heading(self, title: str) -> Iterator[Text]:
        heads = (self._padded(h, w, "dim") for h, w in zip(self._heads, self._widths, strict=True))
        line = Text.assemble(" " * (self._id_width + 1), *heads)
        line.rstrip()
        yield from (Text(), self._text(title, "bold"), line)

    def _row(self, row: Row) -> Text:
        style = _AGREEMENT_STYLES.get(row.agreement, "")
        note = "" if row.agreement is Agreement.SAME else row.agreement.words
        rest = self._padded(note, _AGREEMENT_WIDTH, style) + self._text(row.title)
        line = self._line(row.requirement, [cell.outcome for cell in row.cells], rest)
        if self._console.is_terminal:  # a log has no right edge
            line.truncate(
                max(self._console.width, line.cell_len - cell_len(row.title) + 1),
                overflow="ellipsis",
            )
        return line

    def _tallies(self, row: Row) -> Iterator[Text]:
        """Below the row, since its cells may have room for only a letter."""
        runs: dict[str, list[str]] = {}
        for head, cell in zip(self._heads, row.cells, strict=True):
            if cell.tally:
                runs.setdefault(cell.tally, []).append(head)
        for tally, heads in runs.items():
            yield self._padded("", self._id_width) + self._text(
                f"{tally} in {', '.join(heads)}", "dim"
            )

    def _line(self, name: str, outcomes: Sequence[str], rest: Text) -> Text:
        line = self._padded(name, self._id_width)
        for outcome, width in zip(outcomes, self._widths, strict=True):
            if not self._has_words:
                self._used_letters[outcome] = None
            shown = spoken(outcome) if self._has_words else _LETTERS[outcome]
            line.append(shown.ljust(width + 1), _STYLES.get(outcome) or style_of(outcome))
        return line + rest

    def _padded(self, text: str, width: int, style: str = "") -> Text:
        shown = self._text(text, style)
        return Text.assemble(shown, " " * (max(width - shown.cell_len, 0) + 1))

    def _text(self, text: str, style: str = "") -> Text:
        return Text.assemble((encodable(self._console, one_line(text)), style))
