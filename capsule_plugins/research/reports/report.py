"""Everything that a reader is told about one capsule, as blocks that each format lays out in its own way."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from capsule_plugins._support.wording import counted
from capsule_plugins.research.documents import read_json, read_prose
from capsule_plugins.research.errors import ResearchError
from capsule_plugins.research.plan.artifacts import IMAGE_TYPES, artifact_fault
from capsule_plugins.research.plan.checks import CheckResult
from capsule_plugins.research.plan.prereg import Prereg
from capsule_plugins.research.record import files
from capsule_plugins.research.record.capsule import Capsule
from capsule_plugins.research.record.entries import Judgement, Phase, Verdict
from capsule_plugins.research.record.standing import standing, summary

CONTROL_FAILED = "Under the negative control a prediction did not hold, as required."
_RESULT_CHARS = 4000
_LATEST_RUNS = 30


class Bullets(NamedTuple):
    items: list[str]
    lead: str = ""


class Table(NamedTuple):
    header: tuple[str, ...]
    rows: list[tuple[str, ...]]


class Code(NamedTuple):
    text: str


class Prose(NamedTuple):
    """Markdown that the capsule's author wrote."""

    text: str


class Figure(NamedTuple):
    name: str
    path: Path


Block = str | Bullets | Table | Code | Prose | Figure


def check_line(check: CheckResult) -> str:
    mark = "ERROR" if check.error else "pass" if check.passed else "FAIL"
    return f"  {mark:5} {check.id}: {check.detail}" + (f": {check.error}" if check.error else "")


def revision_count(capsule: Capsule) -> str:
    revisions = capsule.history.revisions
    late = sum(revision.results_existed for revision in revisions)
    when = f" ({late} after results existed)" if late else " (before any results)" * bool(revisions)
    return counted(len(revisions), "revision") + when


def judge_lines(judge: Judgement | None) -> list[str]:
    if judge is None:
        return []
    opinion = {True: "supports the hypothesis", False: "does not support the hypothesis", None: "undecided"}
    confidence = "" if judge.confidence is None else f", confidence {judge.confidence:g}"
    first = f"{opinion[judge.supports_hypothesis]}{confidence}. {judge.reasoning}".strip()
    return [first, *(f"concern: {concern}" for concern in judge.concerns)]


def usage(tokens: int | None, cost: float | None) -> str:
    return f"{tokens or 0:,} tokens, " + ("cost unknown" if cost is None else f"${cost:.4f}")


def _when(time: str) -> str:
    return time[:16].replace("T", " ")


class Report:
    def __init__(self, capsule: Capsule) -> None:
        self.capsule = capsule
        self.standing = standing(capsule)
        self.title = f"{capsule.id} {capsule.title}"
        self.headline = f"{self.standing.label}; {revision_count(capsule)}"
        self.remarks = self.standing.remarks()
        if not capsule.history.plan:
            self.remarks.insert(0, "Not frozen: nothing here is pre-registered.")
        self.prereg: Prereg | None = None
        self.results: dict[str, Any] | None = None
        try:
            self.prereg = capsule.prereg()
        except ResearchError as error:
            self.remarks.append(f"Unreadable: {error}")
        try:
            if self._holds("results/results.json"):
                self.results = read_json(capsule.path / "results/results.json", "results/results.json")
        except ResearchError as error:
            self.remarks.append(f"Unreadable: {error}")
        self.verification = self._verification()
        self.write_up = read_prose(capsule.path / files.REPORT)

    def _holds(self, name: str) -> bool:
        return (self.capsule.path / name).is_file() and not files.is_linked(self.capsule.path, name)

    def _verification(self) -> dict[str, Any]:
        """The ledger's copy, so that an edit to verification.json shows as tampering and not as a verdict."""
        try:
            if verdict := self.capsule.history.verdict:
                return dict(json.loads(verdict.verification))
            return read_json(self.capsule.path / files.VERIFICATION) if self.standing.unconfirmed else {}
        except ResearchError:
            return {}

    def data(self) -> dict[str, Any]:
        history, found = self.capsule.history, self.standing
        facts = summary(self.capsule, found)
        del facts["failed_claims"], facts["decided"]
        tokens, cost = self._totals()
        return facts | {
            "problems": list(found.problems),
            "stale": found.code_changes,
            "qualifications": list(found.qualifications),
            "notes": list(found.notes),
            "prereg": attrs.asdict(self.prereg) if self.prereg else None,
            "results": self.results,
            "verification": self.verification or None,
            "report": self.write_up,
            "provenance": [{"phase": each.phase, **each.provenance.table()} for each in history.all(Phase)],
            "total_tokens": tokens,
            "cost_usd": cost,
            "runs": [
                {"run": each.name, "role": history.role(each), "seed": each.start.seed, "result": each.result}
                for each in history.attempts
            ],
            "ledger_head": self.capsule.ledger.head or None,
        }

    def sections(self) -> list[tuple[str, list[Block]]]:
        question = read_prose(self.capsule.path / files.QUESTION).removeprefix(f"# {self.capsule.title}\n")
        asked = self.capsule.manifest["question"]
        sections: dict[str, list[Block]] = {
            "Question": [asked * (asked not in question), Prose(question.strip())],
            "Pre-registration": list(self._plan()),
            "Revisions": [self._revisions()],
            "Checks": list(self._checks()),
            "Results": list(self._results()),
            "Figures": list(self._figures()),
            "Judge": list(self._judge()),
            "Report": [Prose(self.write_up.strip())],
            "Runs": list(self._runs()),
            "Provenance": list(self._provenance()),
        }
        filled = {title: [block for block in blocks if _has_content(block)] for title, blocks in sections.items()}
        return [(title, blocks) for title, blocks in filled.items() if blocks]

    def _plan(self) -> Iterator[Block]:
        if plan := self.capsule.history.plan:
            yield f"Frozen on {_when(plan.at)} UTC, SHA-256 {plan.hashes[files.PREREG]}."
        if prereg := self.prereg:
            yield f"Hypothesis: {prereg.hypothesis}"
            yield Bullets(list(prereg.predictions), "Predictions:")
            yield Bullets(list(prereg.assumptions), "Assumptions:")
            yield prereg.analysis_plan and f"Analysis: {prereg.analysis_plan}"
            contract = [f"{key}: {promise.description}" for key, promise in prereg.results_contract.items()]
            yield Bullets(contract, "Results contract:")
            if prereg.negative_control:
                yield f"Negative control: {prereg.negative_control.description}"

    def _revisions(self) -> Table:
        rows: list[tuple[str, ...]] = [
            (
                _when(each.at),
                "after results existed" if each.results_existed else "before any results",
                each.superseded_sha256[:12],
                each.reason,
            )
            for each in self.capsule.history.revisions
        ]
        return Table(("Unfrozen", "When", "Superseded", "Reason"), rows)

    def _checks(self) -> Iterator[Block]:
        found = self.verification.get("checks")
        decided = {each.get("id"): each for each in found if isinstance(each, dict)} if isinstance(found, list) else {}
        rows: list[tuple[str, ...]] = []
        for check in self.prereg.checks if self.prereg else ():
            result = decided.get(check.id, {})
            mark = "ERROR" if result.get("error") else "pass" if result.get("passed") else "FAIL" if result else "open"
            detail = ": ".join(map(str, filter(None, (result.get("detail", check.subject), result.get("error")))))
            rows.append((mark, check.id, "prediction" if check.predicts else "validity", detail))
        yield Table(("Result", "Check", "Role", "Detail"), rows)
        if verdict := self.capsule.history.verdict:
            yield Bullets(list(verdict.faults), "Broken:")
            yield CONTROL_FAILED * bool(self.prereg and self.prereg.negative_control and not verdict.faults)
        verdicts = self.capsule.history.all(Verdict)
        if len({(each.run, each.status) for each in verdicts}) > 1:
            given = [f"{_when(v.at)}: {v.status}{' (strict)' * v.strict} on run {v.run}" for v in verdicts]
            yield Bullets(given, "Every verdict:")

    def _results(self) -> Iterator[Block]:
        if self.results is None:
            return
        if not (self.capsule.history.deciding or self.standing.unconfirmed):
            yield "These come from no recorded run under a plan that is in force."
        text = json.dumps(self.results, indent=2, ensure_ascii=False)
        cut = f"\n... {len(text) - _RESULT_CHARS:,} more characters in results/results.json"
        yield Code(text if len(text) <= _RESULT_CHARS else text[:_RESULT_CHARS] + cut)

    def _figures(self) -> Iterator[Block]:
        for name in (f"results/{each}" for each in files.walk(self.capsule.path / "results")):
            path = self.capsule.path / name
            if self._holds(name) and path.suffix.lower() in IMAGE_TYPES and not artifact_fault(path):
                yield Figure(name, path)

    def _judge(self) -> Iterator[Block]:
        judge = self.capsule.history.judgement
        if not judge and isinstance(old := self.verification.get("judge"), dict):
            opinion = old.get("supports_hypothesis")
            judge = Judgement(
                supports_hypothesis=opinion if isinstance(opinion, bool) else None,
                reasoning=str(old.get("reasoning", "")),
            )
        yield from (line[:1].upper() + line[1:] for line in judge_lines(judge))

    def _runs(self) -> Iterator[Block]:
        history = self.capsule.history
        recent = history.attempts[-_LATEST_RUNS:]
        shown = [each for each in history.attempts if each.counts or each in recent]
        rows: list[tuple[str, ...]] = [
            (each.name, history.role(each), str(each.start.seed), files.digest(each.start.code)[:12], each.result)
            for each in shown
        ]
        yield Table(("Run", "Role", "Seed", "Code", "Ended"), rows)
        if left_out := len(history.attempts) - len(shown):
            yield f"{counted(left_out, 'earlier pilot')} not shown; {files.LEDGER} has them all."
        if (deciding := history.deciding) and (end := deciding.end):
            again = f", started {len(end.starts)} times" * (len(end.starts) > 1)
            yield f"The deciding run: {deciding.start.executor} on {end.host}{again}; {end.environment}."

    def _totals(self) -> tuple[int, float | None]:
        used = [phase.provenance for phase in self.capsule.history.all(Phase)]
        costs = [each.cost_usd for each in used if each.cost_usd is not None]
        return sum(each.total_tokens or 0 for each in used), round(sum(costs), 9) if costs else None

    def _provenance(self) -> Iterator[Block]:
        phases, rows = self.capsule.history.all(Phase), list[tuple[str, ...]]()
        for phase in phases:
            by = phase.provenance
            model = "/".join(filter(None, (by.provider, by.model))) or "its default model"
            agent = " ".join(filter(None, (by.runner, by.runner_version)))
            name = phase.phase + " (failed)" * bool(phase.error or phase.tampered)
            rows.append((name, agent, model, by.thinking or "", usage(by.total_tokens, by.cost_usd)))
        yield Table(("Phase", "Runner", "Model", "Thinking", "Usage"), rows)
        partial = 0 < sum(phase.provenance.cost_usd is None for phase in phases) < len(phases)
        total = f"In all: {usage(*self._totals())}{' or more' * partial}."
        yield total if phases else "No agent phase is on the record."
        if ledger := self.capsule.ledger.head:
            yield f"Ledger head: {ledger}."


def _has_content(block: Block) -> bool:
    return bool(block.rows if isinstance(block, Table) else block and block[0])
