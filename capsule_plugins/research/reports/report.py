"""Everything that a reader is told about one capsule, as blocks that each format lays out in its own way."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from capsule_plugins.kit.formatting import counted
from capsule_plugins.research.documents import read_json, read_prose, read_results
from capsule_plugins.research.errors import ResearchError
from capsule_plugins.research.plan.artifacts import IMAGE_TYPES
from capsule_plugins.research.plan.prereg import Prereg
from capsule_plugins.research.plan.sweep import label
from capsule_plugins.research.record import files
from capsule_plugins.research.record.capsule import Capsule
from capsule_plugins.research.record.caveats import some
from capsule_plugins.research.record.entries import Judgement, Phase, Verdict
from capsule_plugins.research.record.evaluation import evaluate_attempt
from capsule_plugins.research.record.ignored import is_record
from capsule_plugins.research.record.status import status_of, summary
from capsule_plugins.research.reports.citation import Citation, read_citation
from capsule_plugins.research.reports.comparison import Group, groups_of, result_keys, table_rows
from capsule_plugins.research.reports.lines import control_line, mark, other_files_line, size_in_words
from capsule_plugins.research.reports.plot import dot_plot
from capsule_plugins.research.reports.tables import TABLE_SUFFIXES

NO_LICENSE = "No licence was given."
_RESULT_CHARS = 4000
_LISTED_FILES = 60
_LATEST_RUNS = 30
_COMPARED_KEYS = 6


class Bullets(NamedTuple):
    """A list of plain texts, after a line that introduces it."""

    items: list[str]
    lead: str = ""


class Table(NamedTuple):
    """A table of plain texts."""

    header: tuple[str, ...]
    rows: list[tuple[str, ...]]


class Code(NamedTuple):
    """JSON, shown as it is."""

    text: str


class Prose(NamedTuple):
    """Markdown that the capsule's author wrote."""

    text: str


class Figure(NamedTuple):
    """An image or a PDF that the run wrote."""

    name: str
    path: Path


class TableFile(NamedTuple):
    """A CSV or TSV file that the run wrote."""

    name: str
    path: Path


class Plot(NamedTuple):
    """A plot that Capsule drew from the results."""

    name: str
    svg: str


Block = str | Bullets | Table | Code | Prose | Figure | TableFile | Plot


def revision_count(capsule: Capsule) -> str:
    """Say how often the plan was revised, and whether results existed by then."""
    revisions = capsule.history.revisions
    count = counted(len(revisions), "revision")
    if late := sum(revision.results_existed for revision in revisions):
        return f"{count} ({late} after results existed)"
    return f"{count} (before any results)" if revisions else count


def judge_lines(judge: Judgement | None) -> list[str]:
    """Give the judge's opinion, then each of its concerns."""
    if judge is None:
        return []
    opinion = {True: "supports the hypothesis", False: "does not support the hypothesis", None: "undecided"}
    confidence = "" if judge.confidence is None else f", confidence {judge.confidence:g}"
    first = f"{opinion[judge.supports_hypothesis]}{confidence}. {judge.reasoning}".strip()
    return [first, *(f"concern: {concern}" for concern in judge.concerns)]


def usage(tokens: int | None, cost: float | None) -> str:
    """Say what an agent used, in tokens and dollars."""
    return f"{tokens or 0:,} tokens, " + ("cost unknown" if cost is None else f"${cost:.4f}")


def _when(time: str) -> str:
    return time[:16].replace("T", " ")


class Report:
    """The report on one capsule. It shows nothing from the *withheld* files but their names and the reasons."""

    def __init__(self, capsule: Capsule, withheld: Mapping[str, str] | None = None) -> None:
        self.capsule = capsule
        self.withheld = withheld or {}
        self.status = status_of(capsule)
        self.title = f"{capsule.id} {capsule.title}"
        self.headline = f"{self.status.label}; {revision_count(capsule)}"
        self.remarks = self.status.remarks()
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
                promised = list(self.prereg.results_contract) if self.prereg else []
                self.results = read_results(capsule.path / "results/results.json", "results/results.json", promised)[0]
        except ResearchError as error:
            self.remarks.append(f"Unreadable: {error}")
        self.citation = Citation()
        try:
            self.citation = read_citation(capsule.path / files.MANIFEST)
        except ResearchError as error:
            self.remarks.append(f"Unreadable: {error}")
        self.verification = self._verification()
        self.write_up = self._prose(files.REPORT)

    def _holds(self, name: str) -> bool:
        """Whether the capsule has this file, and the report may show it."""
        if name in self.withheld:
            return False
        return (self.capsule.path / name).is_file() and not files.is_linked(self.capsule.path, name)

    def _prose(self, name: str) -> str:
        return read_prose(self.capsule.path / name) if self._holds(name) else ""

    def _verification(self) -> dict[str, Any]:
        """Give verification.json as the ledger has it, so that an edit to the file is never shown as a verdict."""
        try:
            if verdict := self.capsule.history.verdict:
                return dict(json.loads(verdict.verification))
            return read_json(self.capsule.path / files.VERIFICATION) if self.status.unconfirmed else {}
        except ResearchError:
            return {}

    def data(self) -> dict[str, Any]:
        """Give the report as JSON data."""
        history, found = self.capsule.history, self.status
        facts = summary(self.capsule, found)
        del facts["decided"]
        start, end = history.deciding or (None, None)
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
            "citation": attrs.asdict(self.citation),
            "provenance": [{"phase": each.phase, **each.provenance.table()} for each in history.all(Phase)],
            "total_tokens": tokens,
            "cost_usd": cost,
            "runs": [
                {"run": each.name, "role": history.role(each), "seed": each.start.seed, "result": each.result}
                | {"other_files": each.end.other_files if each.end else {}}
                for each in history.attempts
            ],
            "inputs": {name: attrs.asdict(each) for name, each in start.inputs.items()} if start else {},
            "variables": start.variables if start else {},
            "packages": end.packages if end else {},
            "imported": [attrs.asdict(each) for each in end.imported] if end else [],
            "ledger_head": self.capsule.ledger.head or None,
        }

    def groups(self, *, named: bool = False) -> list[Group]:
        """Give the numeric results of the deciding run, by setting. Those of a tampered capsule are not shown."""
        if self.status.problems or not (self.prereg and self.results and self.capsule.history.deciding):
            return []
        names = (" ".join(self.title.split())[:40], self.status.label) if named else ()
        return groups_of(self.prereg, self.results, *names)

    def sections(self) -> list[tuple[str, list[Block]]]:
        """Give each section that has content, with its title: what was found, then how."""
        question = self._prose(files.QUESTION).removeprefix(f"# {self.capsule.title}\n")
        asked = self.capsule.manifest["question"]
        figures, tables, others = self._outputs()
        sections: dict[str, list[Block]] = {
            "Checks": list(self._checks()),
            "Sweep": list(self._sweep()),
            "Figures": _at_most([Figure(name, self.capsule.path / name) for name in figures], "figure"),
            "Tables": _at_most([TableFile(name, self.capsule.path / name) for name in tables], "table"),
            "Results": [*self._results(), Bullets(_first_names(others), "Other outputs:")],
            "Report": [Prose(self.write_up.strip())],
            "Question": ["" if asked in question else asked, Prose(question.strip())],
            "Pre-registration": list(self._plan()),
            "Revisions": [self._revisions()],
            "Judge": list(self._judge()),
            "Runs": list(self._runs()),
            "Inputs": [self._inputs()],
            "Environment": list(self._environment()),
            "Provenance": list(self._provenance()),
            "Left out": [self._left_out()],
        }
        filled = {title: [block for block in blocks if _has_content(block)] for title, blocks in sections.items()}
        return [(title, blocks) for title, blocks in filled.items() if blocks]

    def _plan(self) -> Iterator[Block]:
        if plan := self.capsule.history.plan:
            yield f"Frozen on {_when(plan.at)} UTC, SHA-256 {plan.hashes[files.PREREG]}."
        if prereg := self.prereg:
            yield Bullets(list(prereg.predictions), "Predictions:")
            yield Bullets(list(prereg.assumptions), "Assumptions:")
            yield prereg.analysis_plan and f"Analysis: {prereg.analysis_plan}"
            contract = [f"{key}: {promise.description}" for key, promise in prereg.results_contract.items()]
            yield Bullets(contract, "Results contract:")
            if prereg.negative_control:
                yield f"Negative control: {prereg.negative_control.description}"
            if prereg.deterministic:
                yield f"Deterministic: {prereg.deterministic.reason}"
            if sweep := prereg.sweep:
                values = [f"{name}: {some([*map(label, each)], 20)}" for name, each in sweep.parameters.items()]
                lead = f"A sweep of {sweep.size} cells:"
                yield Bullets([*values, counted(sweep.replicates, "replicate")], lead)

    def _sweep(self) -> Iterator[Block]:
        groups = self.groups() if self.prereg and self.prereg.sweep else []
        if keys := result_keys(groups)[:_COMPARED_KEYS]:
            header, *rows = table_rows(groups, keys)
            yield f"{', '.join(keys)}, as the mean ± standard deviation over the replicates:"
            yield Table(header, rows)
            varied = [key for key in keys if len({each for group in groups for each in group.values.get(key, ())}) > 1]
            if varied:
                yield Plot("Each dot is one cell, and each bar the mean of a setting", dot_plot(groups, varied))

    def _inputs(self) -> Table:
        deciding, rows = self.capsule.history.deciding, list[tuple[str, ...]]()
        for name, each in deciding.start.inputs.items() if deciding else ():
            size = f"{counted(each.files, 'file')}, {size_in_words(each.size or 0)}" if each.files else ""
            rows.append((name, " or ".join(filter(None, (each.path, each.url))), size, each.sha256))
        return Table(("Input", "Place", "Size", "SHA-256"), rows)

    def _environment(self) -> Iterator[Block]:
        if not ((deciding := self.capsule.history.deciding) and (end := deciding.end)):
            return
        start = deciding.start
        again = f", started {len(end.starts)} times" if len(end.starts) > max(start.cells, 1) else ""
        yield f"The deciding run: {' '.join(start.command)}; {start.executor} on {end.host}{again}; {end.environment}."
        variables = [f"{name} unset" if each is None else f"{name}={each}" for name, each in start.variables.items()]
        yield Bullets(variables, "Variables from the shell:")
        yield Bullets(_first_names([f"{each.path} ({each.sha256[:12]})" for each in end.imported]), "Imported code:")
        used = [
            f"{name} {end.packages[name]}" for name in end.packages_imported or end.packages if name in end.packages
        ]
        if used:
            yield f"Packages: {some(used, 40)}. The ledger has all {len(end.packages):,} that were installed."
        yield end.versions and f"Versions: {some(end.versions.strip().splitlines(), 20)}."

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
        if self.prereg:
            yield f"Hypothesis: {self.prereg.hypothesis}"
        found = self.verification.get("checks")
        decided = {each.get("id"): each for each in found if isinstance(each, dict)} if isinstance(found, list) else {}
        rows: list[tuple[str, ...]] = []
        for check in self.prereg.checks if self.prereg else ():
            result = decided.get(check.id, {})
            shown = mark(result.get("passed"), result.get("error")) if result else "open"
            detail = ": ".join(map(str, filter(None, (result.get("detail", check.subject), result.get("error")))))
            rows.append((shown, check.id, "prediction" if check.predicts else "validity", detail))
        yield Table(("Result", "Check", "Role", "Detail"), rows)
        if verdict := self.capsule.history.verdict:
            yield Bullets(list(verdict.faults), "Broken:")
            yield from self._control()
        verdicts = self.capsule.history.all(Verdict)
        if len({(each.run, each.status) for each in verdicts}) > 1:
            given = [f"{_when(v.at)}: {v.status}{' (strict)' if v.strict else ''} on run {v.run}" for v in verdicts]
            yield Bullets(given, "Every verdict:")

    def _control(self) -> Iterator[Block]:
        deciding = self.capsule.history.deciding
        if deciding and self.prereg and self.prereg.negative_control and not self.status.problems:
            yield from map(control_line, evaluate_attempt(self.capsule, self.prereg, deciding).control)

    def _results(self) -> Iterator[Block]:
        if self.results is None:
            return
        if not (self.capsule.history.deciding or self.status.unconfirmed):
            yield "These come from no recorded run under a plan that is in force."
        if self.prereg and self.prereg.sweep and self.groups():
            yield "results/results.json has every cell, and results/cells/ the files of each."
            return
        text = json.dumps(self.results, indent=2, ensure_ascii=False)
        cut = f"\n... {len(text) - _RESULT_CHARS:,} more characters in results/results.json"
        yield Code(text if len(text) <= _RESULT_CHARS else text[:_RESULT_CHARS] + cut)

    def _outputs(self) -> tuple[list[str], list[str], list[str]]:
        """Sort the outputs into figures, tables and others. What was added to results/ later is no output."""
        deciding = self.capsule.history.deciding
        figures, tables, others = [], [], []
        for each in files.walk(self.capsule.path / "results"):
            name, suffix = f"results/{each}", Path(each).suffix.lower()
            if (
                not self._holds(name)
                or is_record(name)
                or (deciding and deciding.end and each not in deciding.end.outputs)
            ):
                continue
            if suffix in IMAGE_TYPES or suffix == ".pdf":
                figures.append(name)
            elif suffix in TABLE_SUFFIXES:
                tables.append(name)
            else:
                others.append(name)
        return figures, tables, others

    def _left_out(self) -> Bullets:
        """List the withheld files. Those that the deciding run read have their hash, for whoever runs it again."""
        deciding = self.capsule.history.deciding
        needed = deciding.start.code if deciding else {}
        items = [
            f"{name}: {why}. Running again needs it: SHA-256 {needed[name]}." if name in needed else f"{name}: {why}."
            for name, why in sorted(self.withheld.items(), key=lambda item: item[0] not in needed)
        ]
        return Bullets(_first_names(items), "These files are not exported:")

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
        yield from map(other_files_line, shown)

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
            name = f"{phase.phase} (failed)" if phase.error or phase.tampered else phase.phase
            rows.append((name, agent, model, by.thinking or "", usage(by.total_tokens, by.cost_usd)))
        yield Table(("Phase", "Runner", "Model", "Thinking", "Usage"), rows)
        partial = 0 < sum(phase.provenance.cost_usd is None for phase in phases) < len(phases)
        total = f"In all: {usage(*self._totals())}{' or more' if partial else ''}."
        yield total if phases else "No agent phase is on the record."
        if ledger := self.capsule.ledger.head:
            yield f"Ledger head: {ledger}."


def _at_most(blocks: list[Block], noun: str) -> list[Block]:
    if len(blocks) <= _LISTED_FILES:
        return blocks
    return [*blocks[:_LISTED_FILES], f"results/ holds {counted(len(blocks) - _LISTED_FILES, f'more {noun}')}."]


def _first_names(names: list[str]) -> list[str]:
    if len(names) <= _LISTED_FILES:
        return names
    return [*names[:_LISTED_FILES], f"and {len(names) - _LISTED_FILES:,} more"]


def _has_content(block: Block) -> bool:
    return bool(block.rows if isinstance(block, Table) else block and block[0])
