"""An audit's report as one HTML page, with no script and nothing fetched."""

import datetime
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

from capsule_plugins.usage.audit import text

_DAYS = 90
_STYLE = """
:root { color-scheme: light dark; --ink: #1d2430; --soft: #5b6676; --page: #f5f6f8; --card: #fff; --rule: #e1e5ea;
  --cached: #a9c7ee; --fresh: #2563c4; --out: #d9730d }
@media (prefers-color-scheme: dark) { :root { --ink: #e6e9ee; --soft: #9aa5b4; --page: #14171c; --card: #1d2129;
  --rule: #313844; --cached: #35517a; --fresh: #6ea8fe; --out: #f0a04b } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--page); margin: 0 auto;
  max-width: 68rem; padding: 2rem 1rem }
h1 { margin: 0 } h2 { font-size: 1.05rem; margin: 0 } p { color: var(--soft); margin: .2rem 0 .8rem }
main, .figures { display: grid; gap: 1rem; margin: 1rem 0;
  grid-template-columns: repeat(auto-fit, minmax(min(28rem, 100%), 1fr)) }
.figures { grid-template-columns: repeat(auto-fit, minmax(9rem, 1fr)) }
section, .figures div { background: var(--card); border: 1px solid var(--rule); border-radius: 8px; padding: 1rem;
  overflow-x: auto }
.wide { grid-column: 1 / -1 } .figures b { display: block; font-size: 1.7rem }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th { color: var(--soft); font-weight: 500 }
td, th { padding: .2rem .5rem; text-align: right; white-space: nowrap }
td:first-child, th:first-child { text-align: left; padding-left: 0 }
td.words { white-space: normal }
td.bar { width: 40%; min-width: 3rem } td.bar i { display: block; height: .8rem; background: var(--fresh) }
.days { display: flex; gap: 2px; height: 12rem; border-bottom: 1px solid var(--soft) }
.days div { flex: 1; display: flex; flex-direction: column-reverse }
.axis { display: flex; justify-content: space-between; color: var(--soft) }
.key { display: inline-block; width: .8rem; height: .8rem; margin: 0 .3rem 0 .8rem }
.cached { background: var(--cached) } .fresh { background: var(--fresh) } .out { background: var(--out) }
"""
_SERIES = {"cached": "cached input", "fresh": "uncached input", "out": "output"}


def as_page(report: dict[str, Any]) -> str:
    tokens, records = report["tokens"], report["records"]
    figures = {
        f"at ${report['bill']['usd_per_million']:g} a million": f"${report['bill']['usd']:,.0f}",
        "input tokens": _short(tokens["input_tokens"]),
        "of them cached": f"{tokens['cached_tokens'] / (tokens['input_tokens'] or 1):.0%}",
        "output tokens": _short(tokens["output_tokens"]),
        "tokens of tool output": _short(report["tool_output"]["estimated_tokens"]),
        "compactions": f"{records['compactions']:,}",
    }
    volumes = {
        ("Tool output by tool", "Each result counts once, though every later request carries it."): report["by_tool"],
        ("Tool output by size", "In characters."): report["by_size"],
        ("Repeats and failures", "Repeats count within one context. The rows overlap."): text.waste(report),
        ("Heaviest calls", "Identical calls across all logs, named by a keyed hash."): text.hotspots(report),
    }
    hosts = [(host, each["requests"], each["input_tokens"]) for host, each in report["by_host"].items()]
    sessions = [
        (f"{each['hash']} {each['host']} {each['day']}", each["requests"], each["input_tokens"], each["compactions"])
        for each in report["sessions"]
    ]
    patterns = list(report["cache_patterns"].items())
    sections = [
        _section("The bill", escape(text.bill_note(report)), _shares(text.priced(report["bill"]["parts_usd"], report))),
        _section("What to change", escape(text.ADVICE_NOTE), _shares(text.changes(report))),
        _days(report["by_day"]),
        *(
            _section(*heading, _bars(("", "calls", "tokens", "share"), text.volumes(named, report), 2))
            for heading, named in volumes.items()
        ),
        _section("Hosts", "By their own counters.", _bars(("", "requests", "input tokens"), hosts, 2)),
        _section("Cache patterns", "Requests that mostly missed the cache.", _bars(("", "requests"), patterns, 1)),
        _section(
            "Heaviest sessions", "", _bars(("", "requests", "input tokens", "compactions"), sessions, 2), wide=True
        ),
    ]
    cards = "".join(f"<div><b>{value}</b>{name}</div>" for name, value in figures.items())
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>Capsule audit</title><style>{_STYLE}</style></head>\n"
        f"<body><h1>Where the money went</h1><p>{escape(text.coverage(report))}</p>\n"
        f'<div class="figures">{cards}</div>\n<main>{"".join(sections)}</main>\n'
        f"<p>{escape(text.CAVEAT)}</p></body></html>\n"
    )


def _section(title: str, note: str, body: str, *, wide: bool = False) -> str:
    opening = '<section class="wide">' if wide else "<section>"
    return f"{opening}<h2>{title}</h2><p>{note}</p>{body}</section>\n"


def _bars(heading: Sequence[str], rows: Sequence[Sequence[Any]], column: int) -> str:
    """A table with a bar for the numbers in one *column*."""
    if not rows:
        return "<p>None.</p>"

    def cells(tag: str, values: Iterable[object]) -> str:
        return "".join(f"<{tag}>{f'{v:,}' if isinstance(v, int) else escape(str(v))}</{tag}>" for v in values)

    longest = max(row[column] for row in rows) or 1
    body = "".join(
        f'<tr>{cells("td", row)}<td class="bar"><i style="width:{row[column] / longest:.1%}"></i></td></tr>'
        for row in rows
    )
    return f"<table><tr>{cells('th', heading)}</tr>{body}</table>"


def _shares(rows: Sequence[tuple[str, str, str]]) -> str:
    """A table of names, dollars and shares of the bill."""
    body = "".join(
        f'<tr><td class="words">{escape(name)}</td><td>{usd}</td><td>{share}</td></tr>' for name, usd, share in rows
    )
    return f"<table>{body}</table>" if rows else "<p>None.</p>"


def _days(by_day: dict[str, dict[str, int]]) -> str:
    dated = {datetime.date.fromisoformat(day): each for day, each in by_day.items() if day[:4].isdecimal()}
    if not dated:
        return ""
    span = min((max(dated) - min(dated)).days + 1, _DAYS)
    days = [max(dated) - datetime.timedelta(back) for back in reversed(range(span))]
    parts = {day: _parts(dated.get(day, {})) for day in days}
    tallest = max(sum(each.values()) for each in parts.values()) or 1
    columns = "".join(
        f'<div title="{day}: {_in_words(each)}">'
        + "".join(f'<i class="{name}" style="height:{value / tallest:.2%}"></i>' for name, value in each.items())
        + "</div>"
        for day, each in parts.items()
    )
    keys = "".join(f'<i class="key {name}"></i>{label}' for name, label in _SERIES.items())
    chart = f'<div class="days">{columns}</div><div class="axis"><span>{days[0]}</span><span>{days[-1]}</span></div>'
    return _section("Tokens by day", f"The tallest day has {_short(tallest)}.{keys}", chart, wide=True)


def _parts(counters: dict[str, int]) -> dict[str, int]:
    cached = counters.get("cached_tokens", 0)
    fresh = max(counters.get("input_tokens", 0) - cached, 0)
    return {"cached": cached, "fresh": fresh, "out": counters.get("output_tokens", 0)}


def _in_words(parts: dict[str, int]) -> str:
    return ", ".join(f"{value:,} {_SERIES[name]}" for name, value in parts.items())


def _short(number: int) -> str:
    for size, suffix in ((10**9, "B"), (10**6, "M"), (10**3, "K")):
        if number >= size:
            return f"{number / size:,.1f}{suffix}"
    return str(number)
