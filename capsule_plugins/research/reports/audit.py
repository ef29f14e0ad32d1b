"""Check a bundle as a reviewer would. This runs none of its code, and needs no workspace and no network."""

import contextlib
import re
import statistics
from pathlib import Path
from typing import Any

import attrs

from capsule_core import Result
from capsule_plugins.kit.formatting import counted
from capsule_plugins.research.documents import MAX_TEXT_BYTES, read_prose, read_results
from capsule_plugins.research.errors import Exit, ResearchError
from capsule_plugins.research.lifecycle.verifying import decide, exit_code
from capsule_plugins.research.plan.checks import Evaluation, values_read
from capsule_plugins.research.plan.expressions import Expression
from capsule_plugins.research.plan.prereg import Prereg
from capsule_plugins.research.record import files, integrity
from capsule_plugins.research.record.capsule import Capsule
from capsule_plugins.research.record.evaluation import evaluate_attempt
from capsule_plugins.research.record.staleness import expected_code
from capsule_plugins.research.record.status import status_of
from capsule_plugins.research.reports import numbers
from capsule_plugins.research.reports.bundle import opened
from capsule_plugins.research.reports.comparison import groups_of
from capsule_plugins.research.reports.lines import evaluation_lines
from capsule_plugins.research.reports.references import without_citations
from capsule_plugins.research.reports.report import revision_count

_SHOWN_FLAGS = 40


def check_bundle(path: Path, *, head: str | None = None) -> Result:
    """Follow the chain from plan to verdict, and flag the write-up. *head* is a hash that the ledger must hold."""
    # An empty one is most often a shell variable that was not set, and must not pass for a check.
    if head is not None and not re.fullmatch(r"[0-9a-f]{12,64}", head := head.strip().lower()):
        raise ResearchError(f"head {head[:80]!r} is no ledger hash. Give 12 to 64 of its hexadecimal digits.")
    with opened(path) as (capsule, notes):
        folder, withheld = capsule.path, list(notes.get("withheld", ()))
        found, history = status_of(capsule), capsule.history
        # A file that was left out may be the very one that changed.
        found = attrs.evolve(found, code_changes=found.code_changes or str(notes.get("stale") or ""))
        problems = [*found.problems]
        problems += [each for attempt in history.attempts for each in integrity.archive_problems(capsule, attempt)]
        if isinstance(known := notes.get("problems"), list):
            problems += [f"at export, {each}" for each in known if each not in problems]
        if head and not any(each.startswith(head) for each in capsule.ledger.hashes):
            problems.append(f"no entry of the ledger has the hash {head}")
        evaluation = None if problems else _evaluate_again(capsule, problems, unearned=bool(found.unearned))
        flags = [*_missing_code(capsule), *_report_flags(capsule, evaluation)]
        label = "tampered" if problems else found.label
        lines = [f"{capsule.id} {capsule.title}: {label}; {revision_count(capsule)}."]
        lines += [f"Tampered: {problem}." for problem in problems] or _chain(capsule, evaluation)
        lines += [remark for remark in found.remarks() if not remark.startswith("Tampered")]
        lines += [f"Not checked: {name} was left out of the bundle." for name in withheld[:_SHOWN_FLAGS]]
        if len(withheld) > _SHOWN_FLAGS:
            lines.append(f"Not checked: {len(withheld) - _SHOWN_FLAGS:,} more files; --json lists them all.")
        lines += [f"Flag: {flag}." for flag in flags[:_SHOWN_FLAGS]]
        if len(flags) > _SHOWN_FLAGS:
            lines.append(f"And {len(flags) - _SHOWN_FLAGS:,} more; --json has every flag.")
        if evaluation and not flags and (folder / files.REPORT).exists():
            lines.append(f"{files.REPORT}: outside citations, every number is in the results or the plan.")
        if capsule.ledger.head:
            lines.append(f"Ledger head: {capsule.ledger.head}. Only a copy of it from elsewhere rules out a forgery.")
    code = Exit.TAMPERED if problems else exit_code(found)
    data = {"id": capsule.id, "label": label, "problems": problems, "flags": flags, "withheld": withheld}
    data |= {"qualifications": list(found.qualifications), "ledger_head": capsule.ledger.head}
    return Result("\n".join(lines), data=data, exit_code=Exit.RESERVATIONS if flags and not code else code)


def _evaluate_again(capsule: Capsule, problems: list[str], *, unearned: bool) -> Evaluation | None:
    """Work the verdict out from the deciding run's outputs, and add each mismatch to *problems*."""
    history = capsule.history
    if not (history.plan and history.deciding and history.deciding.end):
        return None
    if history.deciding.start.plan != history.plan.hashes[files.PREREG]:
        problems.append("the deciding run names another plan")
    if any(files.sha256(text) != history.plan.hashes.get(name) for name, text in history.plan.texts.items()):
        problems.append("the ledger's copy of the plan is not the frozen one")
    evaluation = evaluate_attempt(capsule, capsule.frozen_prereg(), history.deciding)
    if verdict := history.verdict:
        due = decide(evaluation, history, history.judgement, strict=verdict.strict)
        if due != verdict.status and not unearned:
            problems.append(f"the verdict says {verdict.status}, but the checks give {due}")
    return evaluation


def _chain(capsule: Capsule, evaluation: Evaluation | None) -> list[str]:
    """Describe each link from the plan to the verdict."""
    history = capsule.history
    plan, deciding = history.plan, history.deciding
    if not (plan and deciding and deciding.end and evaluation):
        return ["There is no chain to check: the bundle holds no recorded run under a frozen plan."]
    scripts = any(check.kind == "script" for check in evaluation.checks)
    return [
        f"Ledger: {len(capsule.chain.entries):,} entries, unbroken; {counted(len(history.attempts), 'run')}.",
        f"Plan: {plan.hashes[files.PREREG][:12]}, frozen {plan.at[:19]}Z.",
        f"Code: {files.digest(deciding.start.code)[:12]}, hashed before seed {deciding.start.seed} was drawn.",
        f"Outputs: {files.digest(deciding.end.outputs)[:12]}, from run {deciding.name}.",
        f"Verdict: {history.verdict.status if history.verdict else 'none yet'}. The checks, evaluated again"
        + (" (scripts as recorded):" if scripts else ":"),
        *evaluation_lines(evaluation),
    ]


def _missing_code(capsule: Capsule) -> list[str]:
    """Flag the Python files that ran and were withheld: a reviewer cannot read them."""
    deciding = capsule.history.deciding
    if not (deciding and deciding.end):
        return []
    missing = [name for name in expected_code(capsule, deciding)[1] if name.endswith(".py")]
    kept = capsule.run_folder(deciding.name)
    shared = [each for each in deciding.end.imported if each.in_workspace]
    missing += [each.path for each in shared if files.hash_file(kept / each.copy) != each.sha256]
    return [f"{name} ran, and is not in the bundle" for name in missing]


def _summaries(prereg: Prereg, results: dict[str, Any]) -> list[float]:
    """Give the means, medians and spreads that a write-up of a sweep reports: by setting, and as the checks read."""
    lists = [values for group in groups_of(prereg, results) for values in group.values.values()]
    for check in prereg.checks:
        if check.expr and not check.each:
            read = values_read(Expression(check.expr), results).values()
            lists += [list(numbers.numbers_in(each)) for each in read]
    measures = (statistics.fmean, statistics.median, statistics.stdev)
    return [measure(values) for values in lists if len(values) > 1 for measure in measures]


def _report_flags(capsule: Capsule, evaluation: Evaluation | None) -> list[str]:
    """Flag the write-up's unbacked numbers, and the predictions whose result it does not give."""
    report, prereg = read_prose(capsule.path / files.REPORT), capsule.prereg()
    if not (report and prereg):
        return []
    results = evaluation.results if evaluation else {}
    with contextlib.suppress(ResearchError):
        results = results or read_results(capsule.path / "results/results.json", None, ())[0]
    plan = "\n".join(read_prose(capsule.path / name) for name in (files.PREREG, files.QUESTION))
    also = [float(attempt.start.seed) for attempt in capsule.history.attempts]
    if evaluation and prereg.negative_control and (deciding := capsule.history.deciding):
        with contextlib.suppress(ResearchError):
            also += numbers.numbers_in(
                read_results(capsule.run_folder(deciding.name) / "control/results.json", None, ())[0]
            )
    if evaluation and evaluation.results and prereg.sweep:
        also += _summaries(prereg, evaluation.results)
    flags = [
        f"{files.REPORT}, line {each.line}: {each.text} is not in the results or the plan"
        for each in numbers.unbacked(report, results, plan, also)
        if each.text != capsule.id
    ]
    if len(report) == MAX_TEXT_BYTES:
        flags.insert(0, f"{files.REPORT} was checked only as far as its first {MAX_TEXT_BYTES:,} characters")
    said = list(numbers.mentions(without_citations(report)))
    for check in prereg.checks if evaluation else ():
        if check.predicts and check.expr and check.id not in report:
            values = sorted(numbers.numbers_in(list(values_read(Expression(check.expr), results).values())))
            if prereg.sweep:
                values = sorted([*values, *_summaries(prereg, results)]) if values else []
            if values and not any(each.fits(values) for each in said):
                flags.append(f"{files.REPORT} gives no result of the prediction {check.id}")
    return flags
