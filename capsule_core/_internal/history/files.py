"""Work out from folded steps which files were read and changed."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence

from capsule_core._internal.history.archive import Step
from capsule_core._internal.shell import parse_command

CHANGING = ("edit", "write")
_READERS = frozenset({"cat", "nl", "head", "tail", "sed", "awk", "bat", "get-content"})
_FILE = re.compile(r"[\w@.~/\\:\[\]()+-]*\w\.[A-Za-z]\w{0,7}")
_NUMBERED = re.compile(r"(?m)^ *(\d+)[\t→]")
_DEFINITION = re.compile(
    r"(?m)^ *+(?:(\d++)[\t→:])?\+?(?:[ \t]{0,8}+(?:(?:export|default|async|pub|public|private|static|abstract) ){0,3}"
    r"(?:def|class|function|fn|func(?: \([^)\n]{1,80}\))?|interface|type|struct|enum|trait)|(?:export )?(?:const|var))"
    r" ([A-Za-z_$][\w$]{2,90})"
)
_STEPS_A_FILE, _OUTLINED_FILES, _NAMES_A_FILE = 3, 30, 40


def files_of(step: Step) -> list[str]:
    """List the files that a step read or changed, as it named them."""
    if step.kind in ("read", *CHANGING):
        return list(step.paths)
    if step.kind != "shell":
        return []
    readers = (each for each in parse_command(step.command) if each.program in _READERS)
    return list(dict.fromkeys(arg for each in readers for arg in each.args if len(arg) < 300 and _FILE.fullmatch(arg)))


def relative(path: str, folder: str) -> str:
    return posixpath.normpath(path.removeprefix(f"{folder}/") if folder else path)


def is_same_file(one: str, other: str) -> bool:
    """Say whether two paths may name one file, when the folders that they start from are unknown."""
    one, other = (f"/{posixpath.normpath(each).lstrip('/')}" for each in (one, other))
    return one.endswith(other) or other.endswith(one)


def outdated_by(number: int, steps: Sequence[Step]) -> int | None:
    """Give the number of the last step that changed a file which step *number* showed."""
    shown = files_of(steps[number - 1])
    for later in range(len(steps), number, -1) if shown else ():
        step = steps[later - 1]
        is_change = step.kind in CHANGING and not step.exit_code
        if is_change and any(is_same_file(path, each) for path in step.paths for each in shown):
            return later
    return None


def file_index(steps: Sequence[Step], folder: str) -> Iterator[str]:
    """Give a line for each file, the latest first: the steps that read and changed it, and its definitions."""
    uses: dict[str, list[int]] = {}
    for number, step in enumerate(steps, 1):
        for path in files_of(step) if not (step.exit_code and step.kind != "shell") else ():
            name = relative(path, folder)
            uses[name] = [*uses.pop(name, ()), number]
    for rank, (name, numbers) in enumerate(reversed(uses.items())):
        changes = [number for number in numbers if steps[number - 1].kind in CHANGING]
        reads = [number for number in numbers if number not in changes][-_STEPS_A_FILE:]
        facts = [f"read {' '.join(f'#{each}{_span(steps[each - 1])}' for each in reads)}"] if reads else []
        if changes:
            since = " since" if reads and changes[-1] > reads[-1] else ""
            facts.append(f"changed{since} {' '.join(f'#{each}' for each in changes[-_STEPS_A_FILE:])}")
        names = _definitions(steps[each - 1] for each in reversed(numbers)) if rank < _OUTLINED_FILES else []
        yield f"{name}: {'; '.join(facts)}" + (f"\n  {' '.join(names)}" if names else "")


def _span(step: Step) -> str:
    numbers = _NUMBERED.findall(step.output) if step.kind == "read" else ()
    return f"({numbers[0]}-{numbers[-1]})" if numbers else ""


def _definitions(steps: Iterable[Step]) -> list[str]:
    """List the names that these steps show a file to define. A step on several files cannot say which has what."""
    lines: dict[str, str] = {}
    for step in steps:
        if len(files_of(step)) == 1 and len(lines) < _NAMES_A_FILE:
            for line, name in _DEFINITION.findall(step.written or step.output):
                lines[name] = lines.get(name) or line
    return [f"{name}:{line}" if line else name for name, line in lines.items()][:_NAMES_A_FILE]
