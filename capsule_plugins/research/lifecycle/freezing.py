"""Write, freeze and unfreeze a pre-registration."""

from capsule_plugins.research.documents import MAX_TEXT_BYTES, Toml
from capsule_plugins.research.errors import ResearchError, TamperedError
from capsule_plugins.research.plan.prereg import Prereg
from capsule_plugins.research.plan.validation import valid_prereg
from capsule_plugins.research.record import files, git, inputs, integrity
from capsule_plugins.research.record.adoption import exact_texts
from capsule_plugins.research.record.capsule import Capsule
from capsule_plugins.research.record.entries import Frozen, Unfrozen
from capsule_plugins.research.record.files import HISTORY, LEDGER, LOCK, PREREG, QUESTION, VERIFICATION

MAX_REASON = 2000


def require_unfrozen(capsule: Capsule) -> None:
    integrity.require_intact(capsule)
    if capsule.history.plan:
        raise ResearchError(
            f"Capsule {capsule.id} is frozen, so its pre-registration cannot be written or frozen again. "
            f"To revise it on the record: capsule unfreeze {capsule.id} --reason TEXT"
        )


def write_prereg(capsule: Capsule, text: str, name: str = PREREG) -> Prereg:
    """Replace the draft with *text*, if that is a valid plan."""
    require_unfrozen(capsule)
    if len(text) > MAX_TEXT_BYTES:
        raise ResearchError(f"{name} is larger than 1 MiB. A plan is prose and checks, not data.")
    prereg = valid_prereg(Toml.parse(text, name))
    keep_draft(capsule)
    files.write_file(capsule.path / PREREG, text)
    capsule.update_manifest(status="designed")
    return prereg


def keep_draft(capsule: Capsule) -> None:
    """Copy the draft before anything overwrites it, since it is in no archive."""
    if (capsule.path / PREREG).is_file():
        folder = capsule.run_folder(files.unused_name(capsule.path / "runs", "draft"))
        files.copy_files(capsule.path, [PREREG], folder)


def results_existed(capsule: Capsule) -> bool:
    """Whether results can have been seen, here or on another branch. Deleting results.json hides nothing."""
    news = capsule.news_from_branches()
    history = capsule.history.with_entry(news) if news else capsule.history
    return history.results_seen or (capsule.path / "results/results.json").exists()


def _pin_inputs(capsule: Capsule, prereg: Prereg) -> files.Hashes:
    """Hash the inputs that are here. Data that is yet to be gathered is first hashed at its run."""
    assert capsule.workspace
    state = capsule.workspace.engine.state.path
    known = {
        name: each
        for name, each in prereg.inputs.items()
        if each.sha256 or inputs.hash_at(inputs.location(capsule, each.path), state)
    }
    return {name: hashed.sha256 for name, (hashed, _) in inputs.resolve(capsule, known, {}, {}, state).items()}


def freeze(capsule: Capsule) -> Prereg:
    """Fix the plan, the question, the check scripts and the hashes of the inputs."""
    require_unfrozen(capsule)
    if not (capsule.path / PREREG).exists():
        raise ResearchError(
            f"{capsule.path / PREREG} is missing. Write it yourself, or have `capsule design {capsule.id}` do so."
        )
    texts = exact_texts(capsule.path, [PREREG, QUESTION])
    prereg = valid_prereg(Toml.parse(texts[PREREG], str(capsule.path / PREREG)), capsule.path)
    texts |= exact_texts(capsule.path, prereg.script_files)
    now = files.now()
    lock = {"sha256": files.sha256(texts[PREREG]), "frozen_at": now, "git_sha": git.head_commit(capsule.path) or ""}
    texts[LOCK] = files.flat_toml({**lock, "checks": [check.id for check in prereg.checks], "ledger": LEDGER})
    entry = Frozen(
        at=now,
        hashes={name: files.sha256(text) for name, text in texts.items()},
        texts=texts,
        title=capsule.title,
        question=capsule.manifest["question"],
        claim=prereg.claim,
        code=files.digest(inputs.hash_code(capsule)) if capsule.has_code else None,
        inputs=_pin_inputs(capsule, prereg),
        deterministic=prereg.deterministic.reason if prereg.deterministic else "",
        results_existed=results_existed(capsule),
        seems_irrefutable=prereg.seems_irrefutable,
    )
    capsule.record(entry)
    files.write_file(capsule.path / LOCK, texts[LOCK])
    capsule.update_manifest(status="frozen")
    return prereg


def require_frozen(capsule: Capsule) -> Frozen:
    """Give the plan in force. Its file may have changed, as the frozen text is in the ledger; the ledger may not."""
    integrity.require_intact(capsule, plan=False)
    if not (plan := capsule.history.plan):
        raise ResearchError(f"Capsule {capsule.id} is not frozen, so its prereg.toml can simply be edited.")
    return plan


def unfreeze(capsule: Capsule, reason: str) -> Unfrozen:
    """Archive the plan with its verdict, and reopen it."""
    plan, reason = require_frozen(capsule), " ".join(reason.encode(errors="replace").decode().split())
    if not 0 < len(reason) <= MAX_REASON:
        raise ResearchError(f"Give a reason of 1 to {MAX_REASON:,} characters. It stays on the record for good.")
    if PREREG not in plan.texts:
        raise TamperedError(integrity.explain(capsule, list(integrity.plan_problems(capsule))))
    now, existed = files.now(), results_existed(capsule)
    record = {"unfrozen_at": now, "reason": reason, "superseded_sha256": plan.hashes[PREREG]}
    texts = plan.texts | exact_texts(capsule.path, [VERIFICATION])
    if capsule.history.verdict:
        texts[VERIFICATION] = capsule.history.verdict.verification
    texts["record.toml"] = files.flat_toml(
        {**record, "git_sha": git.head_commit(capsule.path) or "", "results_existed": existed}
    )
    entry = Unfrozen(
        at=now,
        archive=files.unused_name(capsule.path / HISTORY),
        texts=texts,
        reason=reason,
        superseded_sha256=plan.hashes[PREREG],
        results_existed=existed,
    )
    capsule.record(entry)
    for name, text in texts.items():
        files.write_file(capsule.path / HISTORY / entry.archive / name, text)
    for name in (LOCK, VERIFICATION):
        (capsule.path / name).unlink(missing_ok=True)
    capsule.update_manifest(status="designed")
    return entry
