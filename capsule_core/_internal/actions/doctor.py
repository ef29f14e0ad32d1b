"""The `doctor` action: check the set-up, and name what mends each fault."""

import os
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import attrs

from capsule_core._internal.actions import trust
from capsule_core._internal.actions.declaration import Action, Caller, Check, Effect, Result
from capsule_core._internal.areas import StateArea
from capsule_core._internal.errors import CapsuleError
from capsule_core._internal.filters import files
from capsule_core._internal.options import option
from capsule_core._internal.patterns import matches_command
from capsule_core._internal.settings import OutputSettings, SettingsFile
from capsule_core._internal.state import ERROR_LOG
from capsule_core._internal.version import __version__

if TYPE_CHECKING:
    from capsule_core._internal.engine import Engine


@attrs.frozen(kw_only=True)
class Doctor:
    """Check the set-up, and name each fix."""

    repair: bool = option("Verify every capsule, and rebuild the catalogue from the bodies.", default=False)


def doctor(payload: Doctor, engine: "Engine", caller: Caller) -> Result:
    engine.import_spool()
    checks = engine.plugins.gather("capsule_checks", engine=engine, caller=caller, repair=payload.repair)
    for area in engine.plugins.gather("capsule_state_areas"):
        checks += _area(area, engine, payload.repair)
    checks.append(_recent_errors(engine))
    lines = []
    for check in checks:
        lines.append(f"{'FAIL' if check.fix else 'ok  '} {check.name}: {check.detail}")
        lines += [f"     fix: {check.fix}"] if check.fix else []
    failed = sum(bool(check.fix) for check in checks)
    lines.append(f"Checks that need a fix: {failed}." if failed else "Nothing needs a fix.")
    data = {"ok": not failed, "checks": [{**check._asdict(), "ok": not check.fix} for check in checks]}
    return Result("\n".join(lines), data=data, exit_code=int(bool(failed)))


def check_core(engine: "Engine", caller: Caller, repair: bool) -> Iterator[Check]:
    yield Check("runtime", f"Capsule {__version__}, Python {sys.version.split()[0]}, {sys.platform}")
    yield from _plugins(engine)
    yield _settings(engine, caller)
    yield from trust.checks(engine, caller.cwd)
    yield _store(engine, repair)
    yield from files.checks(engine, caller.cwd)


def _plugins(engine: "Engine") -> Iterator[Check]:
    yield Check("plugins", ", ".join(engine.plugins.loaded()))
    for name, error in engine.plugins.failures.items():
        yield Check(f"plugin {name}", f"not loaded: {error}", "Reinstall or remove the package that provides it.")
    for mistake in engine.plugins.mistakes():
        yield Check("plugins", mistake, "Correct or remove that plugin.")


def _settings(engine: "Engine", caller: Caller) -> Check:
    file = SettingsFile(engine.state.path / "settings.toml", engine.environ)
    sections = engine.plugins.gather("capsule_settings")
    try:
        for section in sections:
            engine.settings(section)
        output = engine.settings(OutputSettings)
        matches_command([*output.exclude_commands, *output.never_store_commands], "")
        known = sorted({section.section for section in sections})
        if unknown := sorted(set(file.tables()) - set(known)):
            return Check(
                "settings",
                f"{file.path} has {', '.join(unknown)}, which nothing reads",
                f"Put each setting under one of the tables {', '.join(known)}.",
            )
    except CapsuleError as error:
        return Check("settings", str(error), "Correct that. Until then all output passes unchanged.")
    if not engine.enabled:
        return Check("settings", "Capsule is switched off; `capsule on` switches it on")
    if not engine.applies(cwd=caller.cwd):
        return Check("settings", "output is left alone here, by CAPSULE_RAW or an excluded project")
    return Check("settings", str(file.path) if file.path.exists() else f"defaults (no {file.path})")


def _store(engine: "Engine", repair: bool) -> Check:
    path = engine.state.path
    if engine.state.read_only:
        fix = f"Make {path} writable or set CAPSULE_STATE to a folder that is. In a sandbox, run doctor outside."
        return Check("store", f"{path} cannot be written", fix)
    try:
        store, note = engine.store, ""
        if repair:
            damaged = store.repair()
            note = f"; repaired, with {len(damaged)} damaged set aside" + "".join(f" {each}" for each in damaged[:20])
        probe = os.urandom(32)
        capsule_id = store.put(probe, kind="probe")
        intact = engine.expand(capsule_id) == probe
        store.delete(capsule_id)
        usage = store.usage()
    except (CapsuleError, OSError) as error:
        fix = "Do as that says." if isinstance(error, CapsuleError) else "Set CAPSULE_STATE to a writable folder."
        return Check("store", str(error), fix)
    if not intact:
        return Check("store", "it gave back other bytes than it was given", "Set cache.backend to files.")
    if os.name == "posix" and (path / "key").exists() and (path / "key").stat().st_mode & 0o077:
        return Check("store", f"other users can read {path}", f"Run chmod -R go= '{path}'")
    return Check("store", f"{path}: {usage.entries:,} capsules, {usage.size / 2**20:.1f} MiB{note}")


def _area(area: StateArea, engine: "Engine", repair: bool) -> list[Check]:
    try:
        return list(area.check(engine, repair)) if area.check else []
    except Exception as error:
        engine.state.log_error(f"check of {area.name}", error)
        return [Check(area.name, f"the check failed with {type(error).__name__}", "Run `capsule doctor --repair`.")]


def _recent_errors(engine: "Engine") -> Check:
    """Report the last day's errors. Each let an original through, so none needs a fix."""
    log = engine.state.path / ERROR_LOG
    since = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - 86_400))
    try:
        recent = [
            line
            for line in (engine.state.read(ERROR_LOG) or b"").decode(errors="replace").splitlines()
            if line >= since
        ]
    except OSError:
        recent = []
    if not recent:
        return Check("errors", "none in the last day")
    last = "" if engine.restricted else f" Last: {recent[-1]}"  # It may name another project's files.
    return Check("errors", f"{len(recent)} in the last day let the original through ({log}).{last}")


ACTION = Action(
    "doctor",
    Doctor,
    doctor,
    effects=Effect.READ | Effect.WRITE,
    effects_of=lambda payload: Effect.WRITE if payload.repair else Effect.READ,
    group="Set-up",
)
