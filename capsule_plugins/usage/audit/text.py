"""An audit's report in words and tables."""

from typing import Any

from capsule_core import Engine
from capsule_core.plugin import redact
from capsule_plugins.kit.formatting import counted
from capsule_plugins.usage.logs import none_found
from capsule_plugins.usage.totals import table

ADVICE_NOTE = "Each is estimated alone, from the counters; `capsule gain --what-if` replays the logs."
NO_ADVICE = "These logs suggest no change."
_NAME_CHARS = 72
CAVEAT = (
    "Counters are the hosts' own; tokens of tool output are estimates. "
    "Cache patterns are correlations. Dollars follow accounts.usd_per_million, and are no invoice."
)


def coverage(report: dict[str, Any]) -> str:
    files, integrity = report["files"], report["integrity"]
    read = (
        f"Read {files['read']:,} of {counted(files['found'], 'log')} ({files['archived']:,} archived): "
        f"{integrity['size'] / 2**20:,.1f} MiB, {counted(integrity['lines'], 'line')}."
    )
    if not (integrity["damaged"] or integrity["oversized"] or integrity["unreadable_files"]):
        return read
    return (
        f"{read} Skipped: {counted(integrity['damaged'], 'damaged line')} "
        f"({integrity['damaged_tails']:,} cut off at the end), {integrity['oversized']:,} oversized, "
        f"{counted(integrity['unreadable_files'], 'unreadable file')}."
    )


def volumes(named: dict[str, Any], report: dict[str, Any]) -> list[tuple[str, int, int, str]]:
    """Give each row's name, calls, tokens and share of all tool output."""
    whole = report["tool_output"]["chars"] or 1
    return [
        (name, each["calls"], each["estimated_tokens"], f"{each['chars'] / whole:.0%}") for name, each in named.items()
    ]


def waste(report: dict[str, Any]) -> dict[str, Any]:
    return {name.replace("_", " "): report[name] for name in ("repeated_calls", "duplicate_outputs", "failed_calls")}


def hotspots(report: dict[str, Any], calls: dict[str, str] | None = None) -> dict[str, Any]:
    """Give the heaviest calls by their hashes, or with *calls* by their words."""
    if calls is None:
        return {f"{each['hash']} {each['tool']}": each for each in report["hotspots"]}
    names = (" ".join(redact(calls[each["hash"]]).split()) for each in report["hotspots"])
    cut = (name if len(name) <= _NAME_CHARS else f"{name[: _NAME_CHARS - 25]}…{name[-24:]}" for name in names)
    return {f"{rank}. {name}": each for rank, (name, each) in enumerate(zip(cut, report["hotspots"], strict=True), 1)}


def priced(named: dict[str, float], report: dict[str, Any]) -> list[tuple[str, str, str]]:
    """Give each row's name, dollars and share of the bill."""
    whole = report["bill"]["usd"] or 1
    return [(name, f"${usd:,.2f}", f"{usd / whole:.1%}") for name, usd in named.items() if usd > 0]


def changes(report: dict[str, Any]) -> list[tuple[str, str, str]]:
    return priced({each["change"]: each["usd"] for each in report["advice"]}, report)


def bill_note(report: dict[str, Any]) -> str:
    bill = report["bill"]
    return (
        f"${bill['usd']:,.2f} at ${bill['usd_per_million']:g} a million input tokens. The fixed prefix, "
        f"which every request carries, is {bill['prefix_usd'] / (bill['usd'] or 1):.1%} of it."
    )


def as_text(report: dict[str, Any], engine: Engine, calls: dict[str, str] | None = None) -> str:
    if not report["files"]["found"]:
        return none_found(engine)
    records, tokens = report["records"], report["tokens"]
    summary = [
        coverage(report),
        f"{counted(records['requests'], 'request')}, {counted(records['tool_results'], 'tool result')}, "
        f"{counted(records['compactions'], 'compaction')}.",
        f"Tokens: {tokens['input_tokens']:,} in ({tokens['cached_tokens']:,} cached, "
        f"{tokens['cache_write_tokens']:,} written to the cache), "
        f"{tokens['output_tokens']:,} out ({tokens['reasoning_tokens']:,} reasoning).",
    ]
    if patterns := ", ".join(f"{name} {count:,}" for name, count in report["cache_patterns"].items()):
        summary.append(f"Cache patterns: {patterns}.")
    sections = {
        "tool output": report["by_tool"],
        "by characters": report["by_size"],
        "of these": waste(report),
        "heaviest calls": hotspots(report, calls),
    }
    tables = [
        table((title, "calls", "tokens", "share"), volumes(named, report))
        for title, named in sections.items()
        if named and records["tool_results"]
    ]
    parts = ["\n".join(summary), *tables, CAVEAT]
    if report["bill"]["usd"]:
        bill = table(("bill", "cost", "share"), priced(report["bill"]["parts_usd"], report))
        parts.insert(1, f"{bill}\n{bill_note(report)}")
        lines = [f"{worth:>9} {share:>6}  {change}" for change, worth, share in changes(report)]
        parts.append("\n".join([f"What to change. {ADVICE_NOTE}", *lines]) if lines else NO_ADVICE)
    return "\n\n".join(parts)
