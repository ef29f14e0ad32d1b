"""The `skills` action, and its line in `doctor`."""

from pathlib import Path
from typing import Any

import attrs

from capsule_core import Caller, Engine, PayloadError, Result
from capsule_core.plugin import Check
from capsule_plugins.kit.formatting import counted, truncated
from capsule_plugins.kit.hosts import SkillFolder, hosts_of
from capsule_plugins.kit.roots import repository_root
from capsule_plugins.kit.workspace import read_refusal, resolve_path, workspace_root
from capsule_plugins.skills import catalogue, routing
from capsule_plugins.skills.action import Skills
from capsule_plugins.skills.catalogue import Skill

_SHOWN_CHARS = 200


def run(payload: Skills, engine: Engine, caller: Caller) -> Result:
    """Name the skill that fits the request, or list the skills."""
    skills, problems = _installed(payload, engine, caller)
    if payload.operation == "status":
        lines = [counted(len(skills), "skill"), *map(_status_line, skills), *(f"skipped: {each}" for each in problems)]
        data: dict[str, Any] = {"skills": [_facts(skill) for skill in skills]}
    else:
        route = routing.route(payload.query or "", skills)
        lines = _route_lines(route, payload.limit, len(skills), problems)
        data = {
            "skill": route.skill and _facts(route.skill),
            "reason": route.reason,
            "candidates": [
                {"name": each.skill.name, "score": each.score, "words": list(each.words)}
                for each in route.candidates[: payload.limit]
            ],
        }
    text = "\n".join(lines).encode(errors="replace")
    view = engine.reduce(text, tool="search", cwd=caller.cwd, reader=caller.reader, host=caller.host)
    return Result(view.text, data={**data, "problems": problems}, capsule_id=view.capsule_id)


def check(engine: Engine, caller: Caller) -> Check:
    """Count the skills for `doctor`. Another author's broken skill is reported, but fails no check."""
    skills, problems = _installed(Skills(operation="status"), engine, caller)
    skipped = f"; {counted(len(problems), 'file')} skipped, which `capsule skills --operation status` names"
    return Check("skills", f"{len(skills)} found{skipped if problems else ''}")


def _installed(payload: Skills, engine: Engine, caller: Caller) -> tuple[list[Skill], list[str]]:
    problems: list[str] = []
    chosen = [SkillFolder(resolve_path(root, engine, caller, allow_outside_root=True)) for root in payload.roots]
    if missing := [place.folder for place in chosen if not place.folder.is_dir()]:
        raise PayloadError(f"{missing[0]} is not a folder. Give the folder that holds the skills' folders.")
    chosen = chosen or _host_folders(workspace_root(caller), engine, problems)
    skills = catalogue.find(
        chosen, caller.host.name, lambda file: _refusal(file, engine, caller, is_listed=not payload.roots), problems
    )
    return skills, list(dict.fromkeys(problems))


def _host_folders(cwd: Path, engine: Engine, problems: list[str]) -> list[SkillFolder]:
    top = repository_root(cwd) or cwd
    project = [folder for folder in (cwd, *cwd.parents) if folder.is_relative_to(top)]
    return [folder for host in hosts_of(engine) for folder in host.skill_folders(project, problems)]


def _refusal(file: Path, engine: Engine, caller: Caller, *, is_listed: bool) -> str | None:
    """Say why a skill's file may not be read.

    A link may lead anywhere, but must not pass another file off as a skill.
    """
    target = file.resolve()
    if caller.confined and target.name.lower() != "skill.md":
        root = workspace_root(caller)
        if file.is_relative_to(root) and not target.is_relative_to(root):
            return "leads by a link to a file outside the workspace"
    if is_listed and target.name.lower() == file.name.lower():
        # The host itself tells the model of these, wherever they lie and whatever its rules on reading say.
        caller = attrs.evolve(caller, refusals=Caller().refusals)
    return read_refusal(file, engine, caller) or read_refusal(target, engine, caller)


def _route_lines(route: routing.Route, limit: int, count: int, problems: list[str]) -> list[str]:
    names = [candidate.skill.name for candidate in route.candidates]
    if skill := route.skill:
        lines = [f"{skill.name}: read {skill.path}", truncated(skill.description, _SHOWN_CHARS)]
        return [*lines, f"Also close: {', '.join(names[1:limit])}"] if names[1:limit] else lines
    if route.reason == "ambiguous":
        return [f"No single skill fits: {', '.join(names[: max(2, limit)])} are about as close."]
    line = "No skill fits. Go on without one." if count else "No skills are installed. Go on without one."
    line += f" Closest: {', '.join(names[:limit])}." if limit > 1 and names else ""
    return [line, *(f"skipped: {problem}" for problem in problems[:3])]


def _status_line(skill: Skill) -> str:
    remarks = ", ".join([*skill.hosts, "by name only"] if skill.by_name_only else skill.hosts)
    place = skill.path.parent if skill.path.name.lower() == "skill.md" else skill.path
    return f"{skill.name} {place}" + (f" ({remarks})" if remarks else "")


def _facts(skill: Skill) -> dict[str, Any]:
    return {**skill._asdict(), "path": str(skill.path), "hosts": list(skill.hosts)}
