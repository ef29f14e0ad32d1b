"""An audit's report in words and tables."""

from typing import Any

from capsule_core import Engine
from capsule_plugins._support.wording import counted
from capsule_plugins.usage.logs import none_found
from capsule_plugins.usage.totals import table

CAVEAT = (
    "Counters are the hosts' own; tokens of tool output are estimates. "
    "Cache patterns are correlations. None of this is a bill."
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


def hotspots(report: dict[str, Any]) -> dict[str, Any]:
    return {f"{each['hash']} {each['tool']}": each for each in report["hotspots"]}


def as_text(report: dict[str, Any], engine: Engine) -> str:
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
        "heaviest calls": hotspots(report),
    }
    tables = [
        table((title, "calls", "tokens", "share"), volumes(named, report))
        for title, named in sections.items()
        if named and records["tool_results"]
    ]
    return "\n\n".join(["\n".join(summary), *tables, CAVEAT])
