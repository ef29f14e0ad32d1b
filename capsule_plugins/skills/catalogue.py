"""Find the files of skills, and read what each says of itself."""

import functools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from capsule_core.plugin import terminal_lines
from capsule_plugins.kit.hosts import SkillFolder

MAX_DEPTH = 5
MAX_FOLDERS = 5000
MAX_HEAD_CHARS = 32_768
_DESCRIPTION_CHARS = 2000
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)?(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.DOTALL)
_KEY_AND_VALUE = re.compile(r"^([\w-]+):(.*(?:\n[ \t]+.*)*)", re.MULTILINE)
_YES = ("true", "yes", "on", "1")


class Skill(NamedTuple):
    """One installed skill."""

    name: str
    description: str
    path: Path
    hosts: tuple[str, ...]
    by_name_only: bool
    """Its author does not want it chosen for a request that does not name it."""


def find(
    places: Sequence[SkillFolder], host: str, refusal: Callable[[Path], str | None], problems: list[str]
) -> list[Skill]:
    """Read the skills in *places*, for a call from *host*. A file that cannot be used is added to *problems*.

    Of skills with one name, the first counts. What *host* has switched off stays off in other hosts' folders too.
    """
    skills: dict[str, Skill] = {}
    own = [place for place in places if place.host == host][:1]
    for place in places:
        for file in _skill_files(place, problems):
            if reason := refusal(file):
                problems.append(f"{file} {reason}")
                continue
            try:
                skill = _read(file, place)
            except (OSError, ValueError) as error:
                problems.append(f"{file}: {error}")
                continue
            names = {skill.name} if place.commands else {skill.name, str(file.resolve().parent)}
            names |= set() if place.commands or place.plugin else {file.parent.name}
            if any(names & each.switched_off for each in (place, *own)):
                continue
            if any(names & each.by_name_only for each in (place, *own)):
                skill = skill._replace(by_name_only=True)
            first = skills.setdefault(skill.name.casefold(), skill)
            skills[skill.name.casefold()] = first._replace(hosts=tuple(dict.fromkeys(first.hosts + skill.hosts)))
    return sorted(skills.values())


def _skill_files(place: SkillFolder, problems: list[str]) -> Iterator[Path]:
    """List a place's files. Skills are often linked in, and ignored by git, so links are followed and no rules."""
    root, entered = place.folder, set[str]()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        if len(entered) == MAX_FOLDERS:
            problems.append(f"{root} has over {MAX_FOLDERS:,} folders, and the rest were not searched")
            return
        if (real := os.path.realpath(folder)) in entered:
            subfolders.clear()
            continue
        entered.add(real)
        markdown = [Path(folder, name) for name in sorted(names) if name.lower().endswith(".md")]
        skill_file = [file for file in markdown if file.name.lower() == "skill.md"][:1]
        yield from filter(Path.is_file, skill_file or (markdown if place.commands else []))
        deeper = not skill_file and len(Path(folder).relative_to(root).parts) < MAX_DEPTH
        subfolders[:] = sorted(
            name for name in subfolders if deeper and name != "node_modules" and (name[0] != "." or name == ".system")
        )


def _read(file: Path, place: SkillFolder) -> Skill:
    text = _head(file)
    front = _FRONT_MATTER.match(text)
    if not front and text.lstrip().startswith("---"):
        raise ValueError("its front matter is not closed; end it with a line of ---")
    fields = _fields(front[1] or "") if front else {}
    paragraphs = (each for each in text[front.end() if front else 0 :].split("\n\n") if each.strip())
    described = _plain(fields.get("description")) or next(
        filter(None, (_plain(re.sub(r"(?m)^#.*", "", each)) for each in paragraphs)), ""
    )
    if not described:
        raise ValueError("it has no description; add one to its front matter")
    policy_file = file.parent / "agents/openai.yaml"
    policy = _fields(_head(policy_file)).get("policy") if policy_file.is_file() else None
    implicit = _plain(policy.get("allow_implicit_invocation")) if isinstance(policy, dict) else ""
    if file.name.lower() == "skill.md":
        name = _plain(fields.get("name"))[:64] or _plain(file.parent.name)
    else:
        name = _plain(":".join(file.relative_to(place.folder).with_suffix("").parts))
    return Skill(
        name=f"{place.plugin}:{name}" if place.plugin else name,
        description=f"{described} {_plain(fields.get('when_to_use'))}".strip()[:_DESCRIPTION_CHARS],
        path=file,
        hosts=(place.host,) if place.host else (),
        by_name_only=_plain(fields.get("disable-model-invocation")).lower() in _YES
        or implicit.lower() not in ("", *_YES),
    )


def _head(file: Path) -> str:
    with file.open(encoding="utf-8-sig", errors="replace") as stream:
        text = stream.read(MAX_HEAD_CHARS)
    if "\0" in text:
        raise ValueError("it is binary or UTF-16; save it as UTF-8")
    return "\n".join(terminal_lines(text))


@functools.lru_cache(maxsize=2048)
def _fields(source: str) -> dict[str, Any]:
    try:
        fields = yaml.load(source, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        # The hosts accept `description: Use when: ...`, which YAML does not, and many skills rely on that.
        fields = {key: value.strip().strip("\"'>|") for key, value in _KEY_AND_VALUE.findall(source)}
    return {str(key).lower(): value for key, value in fields.items()} if isinstance(fields, dict) else {}


def _plain(value: object) -> str:
    texts = value if isinstance(value, list) else [value]
    joined = " ".join(text for text in texts[:50] if isinstance(text, str))
    return " ".join(joined.encode(errors="replace").decode().split())
