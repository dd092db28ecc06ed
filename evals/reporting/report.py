"""Renders an eval run as a table, as JSON and as a self-contained HTML page."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from pydantic import BaseModel

from memorist.core.text import replace_control_characters
from memorist.evals.reporting.results import (
    METRIC_LABELS,
    CaseResult,
    Metric,
    ProbeResult,
    TurnRecord,
)
from memorist.evals.reporting.scores import ConfigurationSummary, Estimate, summarize_results

_CONTENT_SECURITY_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_COLOUR_COUNT = 6
_CAUSE_LABELS = {
    "memory": "Failed: evidence not in the prompt",
    "model": "Failed: the model had what it needed",
    "tool": "Failed: wrong tool call or rows",
    "leak": "Failed: a leak",
    "unknown": "Failed: prompt not seen",
}


class Report(BaseModel):
    title: str
    version: str
    at: datetime
    setup: dict[str, str]
    headline: Metric
    summaries: list[ConfigurationSummary]
    results: list[CaseResult]

    @classmethod
    def from_results(
        cls, title: str, setup: dict[str, str], headline: Metric, results: list[CaseResult]
    ) -> "Report":
        return cls(
            title=title,
            version=version("memorist"),
            at=datetime.now().astimezone(),
            setup=setup,
            headline=headline,
            summaries=summarize_results(results, headline),
            results=results,
        )

    def to_table(self) -> list[list[str]]:
        """Return a header row and one row per statistic, with a column per configuration."""
        rows: dict[str, list[str]] = {}
        for column, summary in enumerate(self.summaries):
            for label, cell in self._format_cells(summary):
                rows.setdefault(label, ["-"] * len(self.summaries))[column] = cell
        header = ["", *(summary.configuration for summary in self.summaries)]
        return [header, *([label, *cells] for label, cells in rows.items() if set(cells) != {"-"})]

    def get_warnings(self) -> list[str]:
        """Return one line for each void reason, unscored reason and failed case."""
        lines = []
        for s in self.summaries:
            lines += [f"{s.configuration}: {n} void. {reason}" for reason, n in s.void.items()]
            lines += [
                f"{s.configuration}: {n} unscored. {reason}" for reason, n in s.unscored.items()
            ]
            lines += [
                f"{s.configuration}: {case} failed. {error}" for case, error in s.errors.items()
            ]
        return lines

    @property
    def kinds(self) -> list[str]:
        return sorted({kind for summary in self.summaries for kind in summary.kinds})

    def _format_cells(self, summary: ConfigurationSummary) -> Iterator[tuple[str, str]]:
        for metric, label in METRIC_LABELS.items():
            yield label, _format_estimate(summary.scores.get(metric))
            for kind in self.kinds if metric == self.headline else ():
                yield f"· {kind}", _format_estimate(summary.kinds.get(kind))
        yield f"{self.summaries[-1].configuration} ÷ this", str(summary.ratio or "-")
        for cause, label in _CAUSE_LABELS.items():
            yield label, str(summary.causes.get(cause, "-"))
        yield (
            "Tokens in, out (mean)",
            f"{summary.mean_input_tokens:.0f}, {summary.mean_output_tokens:.0f}",
        )
        yield "Seconds (median)", f"{summary.median_seconds:.2f}"


def _format_estimate(estimate: Estimate | None) -> str:
    return f"{estimate} n={estimate.count}" if estimate else "-"


def render_html(report: Report) -> str:
    style = Path(__file__).with_name("report.css").read_text(encoding="utf-8")
    setup = {**report.setup, "Memorist": report.version, "Date": f"{report.at:%Y-%m-%d %H:%M}"}
    header, *rows = report.to_table()
    table = _build_tag("table", _build_row("th", header), *(_build_row("td", row) for row in rows))
    head = _build_tag(
        "head",
        _build_tag("meta", charset="utf-8"),
        _build_tag(
            "meta", content=_CONTENT_SECURITY_POLICY, **{"http-equiv": "Content-Security-Policy"}
        ),
        Element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        _build_tag("title", report.title),
        _build_tag("style", style),
    )
    body = _build_tag(
        "body",
        _build_tag("h1", report.title),
        _build_tag("p", " · ".join(f"{key}: {value}" for key, value in setup.items()), css="muted"),
        _build_tag("p", "Whiskers and brackets are 95% confidence intervals.", css="muted"),
        _build_tag("div", *_build_charts(report), css="charts"),
        _build_tag("h2", "All figures"),
        _build_tag("div", table, css="wide"),
        _build_tag("ul", *(_build_tag("li", warning) for warning in report.get_warnings())),
        *_build_failures(report),
    )
    page = _build_tag("html", head, body, lang="en")
    return "<!doctype html>\n" + tostring(page, encoding="unicode", method="html")


def _build_tag(name: str, /, *content: Element | str, css: str = "", **attributes: str) -> Element:
    """Build an element. Strings become element text, which the serializer escapes."""
    element = Element(name, attributes | ({"class": css} if css else {}))
    text = "".join(part for part in content if isinstance(part, str))
    element.text = replace_control_characters(text)
    element.extend(part for part in content if not isinstance(part, str))
    return element


def _build_row(cell: str, texts: Sequence[str]) -> Element:
    return _build_tag("tr", *(_build_tag(cell, text) for text in texts))


def _build_charts(report: Report) -> Iterator[Element]:
    summaries = report.summaries
    for metric, label in METRIC_LABELS.items():
        if any(metric in summary.scores for summary in summaries):
            bars = [_build_score_bar(s.scores.get(metric)) for s in summaries]
            yield _build_chart(label, summaries, bars)
    for title, values, spec in (
        ("Prompt tokens (mean)", [s.mean_input_tokens for s in summaries], ".0f"),
        ("Seconds to the whole reply (median)", [s.median_seconds for s in summaries], ".2f"),
    ):
        bars = [(f"{v:{spec}}", [_build_span("bar", 0, v / (max(values) or 1))]) for v in values]
        yield _build_chart(title, summaries, bars)
    for kind in report.kinds:
        title = f"{METRIC_LABELS[report.headline]}: {kind}"
        yield _build_chart(
            title, summaries, [_build_score_bar(s.kinds.get(kind)) for s in summaries]
        )


def _build_score_bar(estimate: Estimate | None) -> tuple[str, list[Element]]:
    if estimate is None:
        return "-", []
    return f"{estimate.mean:.2f}", [
        _build_span("bar", 0, estimate.mean),
        _build_span("whisker", estimate.low, estimate.high),
    ]


def _build_span(css: str, start: float, end: float) -> Element:
    return _build_tag("span", css=css, style=f"left:{start:.1%};width:{end - start:.1%}")


def _build_chart(
    title: str, summaries: Sequence[ConfigurationSummary], bars: Sequence[tuple[str, list[Element]]]
) -> Element:
    cells = []
    for index, (summary, (label, marks)) in enumerate(zip(summaries, bars, strict=True)):
        track = _build_tag("span", *marks, css=f"track colour-{index % _COLOUR_COUNT}")
        cells += [_build_tag("span", summary.configuration), track, _build_tag("b", label)]
    return _build_tag("figure", _build_tag("figcaption", title), *cells)


def _build_failures(report: Report) -> Iterator[Element]:
    for summary in reversed(report.summaries):
        yield _build_tag(
            "h2", f"Failures of {summary.configuration} ({sum(summary.causes.values())})"
        )
        for result in report.results:
            if result.configuration == summary.configuration:
                yield from (_build_failure(result, f) for f in result.findings if f.cause)


def _build_failure(result: CaseResult, probe: ProbeResult) -> Element:
    turn, earlier_turns = probe.exchange, result.transcript[: probe.after]
    parts = [_build_tag("p", f"Expected: {probe.expected}")]
    if turn:
        parts.append(_build_turn(turn))
    if turn and turn.prompt:
        parts += [_build_tag("h3", "The prompt"), _build_tag("pre", turn.prompt)]
    if earlier_turns:
        parts += [_build_tag("h3", "What came before"), *map(_build_turn, earlier_turns)]
    heading = _build_tag(
        "summary",
        _build_tag("span", probe.cause or "", css=f"cause {probe.cause}"),
        _build_tag("span", turn.message if turn else probe.expected),
        _build_tag("span", f"{probe.kind} · {result.case}", css="muted"),
    )
    return _build_tag("details", heading, *parts)


def _build_turn(turn: TurnRecord) -> Element:
    notes = [f"pruned {turn.pruned} turns"] * bool(turn.pruned)
    notes += [f"{call.name}({call.arguments}) → {call.result}" for call in turn.tools]
    return _build_tag(
        "div",
        _build_tag("p", f"{turn.day} · {turn.conversation} · {turn.user}", css="muted"),
        _build_tag("p", turn.message, css="message"),
        *(_build_tag("p", note, css="muted") for note in notes),
        _build_tag("p", turn.reply),
        css="turn",
    )
