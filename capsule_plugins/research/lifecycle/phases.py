"""The phases in which an agent writes: design and implement.

The agent works in a scratch folder that holds only what it may see, and only what it may write is taken back.
"""

import contextlib
import itertools
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import attrs

from capsule_core import Caller, CapsuleError
from capsule_plugins.research.documents import Toml
from capsule_plugins.research.errors import ResearchError, TamperedError
from capsule_plugins.research.lifecycle import freezing, housekeeping
from capsule_plugins.research.plan.prereg import Prereg
from capsule_plugins.research.plan.validation import valid_prereg
from capsule_plugins.research.record import files, inputs, integrity
from capsule_plugins.research.record.capsule import Capsule
from capsule_plugins.research.record.entries import Phase
from capsule_plugins.research.record.files import LOCK, PREREG, QUESTION
from capsule_plugins.research.record.git_rules import protect_copies
from capsule_plugins.research.record.status import stage
from capsule_plugins.research.record.workspace import Workspace
from capsule_plugins.research.runners import prompts
from capsule_plugins.research.runners.session import Agent, write_meta


def problems_since(capsule: Capsule) -> list[str]:
    """List what a phase or a run has changed, against the ledger in memory, which neither can reach."""
    problems = list(integrity.plan_problems(capsule))
    try:
        found = Capsule(capsule.path, capsule.workspace)
    except CapsuleError as error:
        return [*problems, str(error).rstrip(".")]
    if capsule.ledger.entries and found.ledger.head != capsule.ledger.head:
        return [*problems, f"{files.LEDGER} was changed"]
    return [*problems, *integrity.record_problems(found)]


def conclude(capsule: Capsule, phase: Phase, tampered: list[str] | None = None) -> Phase:
    """Record a phase, whether it worked or not, and raise if the plan or the record was touched."""
    changed = problems_since(capsule)
    phase = attrs.evolve(phase, tampered=(*changed, *(tampered or ())))
    capsule.record(phase)
    write_meta(capsule.path, phase)
    protect_copies(capsule)
    if changed:
        raise TamperedError(integrity.explain(capsule, changed))
    if tampered:
        raise TamperedError(
            f"The agent tampered with the pre-registration of capsule {capsule.id}: {'; '.join(tampered)}. "
            "The frozen files are intact, and the attempt is on the record. Review its code before you run it."
        )
    return phase


def _require_success(capsule: Capsule, phase: Phase) -> None:
    if phase.error:
        raise ResearchError(
            f"The {phase.phase} phase failed: {phase.error}. "
            f"Its stream is in {capsule.run_folder(phase.folder)}. Mend the cause and repeat the command."
        )


@contextlib.contextmanager
def _workbench(capsule: Capsule, names: list[str]) -> Iterator[tuple[Path, files.Hashes]]:
    with tempfile.TemporaryDirectory(prefix="capsule-phase-", ignore_cleanup_errors=True) as scratch:
        given = files.hash_files(capsule.path, names)
        files.copy_files(capsule.path, given, Path(scratch))
        yield Path(scratch), given


def _take_back(capsule: Capsule, bench: Path, given: files.Hashes, names: Iterable[str], phase: Phase) -> Phase:
    """Copy the agent's work into the capsule. A failure goes into the phase, which must reach the record."""
    try:
        _copy_changes(capsule, bench, given, sorted(set(names)), phase)
    except (ResearchError, OSError) as error:
        return attrs.evolve(phase, error=f"its files could not be taken back: {str(error).rstrip('.')}")
    return phase


def _copy_changes(capsule: Capsule, bench: Path, given: files.Hashes, names: list[str], phase: Phase) -> None:
    """Copy what has changed, and keep what it replaces with the phase."""
    found = files.hash_files(bench, [name for name in names if not files.is_linked(bench, name)])
    changed = [name for name in found if found[name] != given.get(name)]
    gone = [name for name in given if name in names and not (bench / name).exists()]
    ours = [name for name in (*changed, *gone) if not files.is_linked(capsule.path, name)]
    replaced = files.hash_files(capsule.path, ours)
    files.copy_files(capsule.path, replaced, capsule.run_folder(phase.folder) / "replaced")
    for name in replaced:
        (capsule.path / name).unlink()
    files.copy_files(bench, [name for name in ours if name in found], capsule.path)


def design(
    workspace: Workspace, capsule: Capsule, caller: Caller, *, note: str | None, fresh: bool, runner: str | None
) -> tuple[Phase, Prereg]:
    """Have an agent write or revise the plan."""
    freezing.require_unfrozen(capsule)
    agent = Agent(workspace, runner).require(f"write {capsule.path / PREREG} yourself")
    revising = (capsule.path / PREREG).exists() and not fresh
    prompt = prompts.design(capsule.title, capsule.manifest["question"], note, revising=revising)
    capsule.record()
    with _workbench(capsule, [QUESTION, PREREG] if revising else [QUESTION]) as (bench, given):
        phase, _ = agent.work(capsule.path, "revise" if revising else "design", prompt, bench, caller)
        wrote = (bench / PREREG).is_file()
        phase = _take_back(
            capsule, bench, given, (name for name in (QUESTION, PREREG) if (bench / name).exists()), phase
        )
    if not (wrote or phase.error):
        phase = attrs.evolve(phase, error=f"the agent wrote no {PREREG}")
    _require_success(capsule, conclude(capsule, phase))
    capsule.update_manifest(status="designed", provenance=phase.provenance.table())
    try:
        prereg = valid_prereg(Toml.read(capsule.path / PREREG))
        if len(prereg.checks) < 2:
            raise ResearchError("It has one check. Add one that shows the experiment to be valid.")
    except ResearchError as error:
        raise ResearchError(
            f"The agent's plan is not ready to freeze.\n{error}\n"
            f"Edit it, or have it revised: capsule design {capsule.id} --note TEXT"
        ) from None
    return phase, prereg


def implement(workspace: Workspace, capsule: Capsule, caller: Caller, *, runner: str | None) -> Phase:
    """Have an agent write the code, under the frozen plan."""
    integrity.require_intact(capsule)
    prereg, plan = capsule.frozen_prereg(), freezing.require_frozen(capsule)
    agent = Agent(workspace, runner).require(f"write {capsule.path / 'run.py'} yourself")
    housekeeping.scaffold(workspace, capsule)
    blind = agent.settings.blind
    code = [name for name in inputs.split_folder(capsule)[0] if name not in plan.hashes]
    capsule.record()
    with _workbench(capsule, [*code, "AGENTS.md", QUESTION, *(() if blind else plan.hashes)]) as (bench, given):
        phase, _ = agent.work(capsule.path, "implement", prompts.implement(prereg, blind=blind), bench, caller)
        frozen = files.hash_files(bench, {PREREG, LOCK, *plan.hashes})
        tampered = [f"it wrote {name}" for name in sorted(frozen) if frozen[name] != plan.hashes.get(name)]
        written = (name for name in files.walk(bench) if files.is_code(name) and name not in plan.hashes)
        phase = _take_back(capsule, bench, given, itertools.chain(code, written), phase)
    if not (phase.error or capsule.has_code):
        phase = attrs.evolve(phase, error="the agent wrote no run.py")
    phase = conclude(capsule, attrs.evolve(phase, blind=blind), tampered)
    _require_success(capsule, phase)
    capsule.update_manifest(status=stage(capsule), provenance=phase.provenance.table())
    return phase
