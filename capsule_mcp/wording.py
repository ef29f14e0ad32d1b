"""All that the server tells a model before its first call. The skill's words are in the hosts kit's `SKILL.md`.

What is always in the context has to stay under 200 tokens in each host: `python bench/standing.py` measures it.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from capsule_core.hookspecs import McpClient

# Always in the context: enough for a first call in the shell. A missing action is left out.
# Codex shows only the first line of the instructions, cut at 250 characters, and no description of a skill.
_IN_INSTRUCTIONS = "For code, prefer these shell commands to grep, cat and sed: {}"
_IN_DESCRIPTION = "Actions expand, discover. For code use the shell: {}"
_COMMANDS = {
    "read": "capsule read NAME PATH:10-40 (whole symbols)",
    "uses": "capsule uses NAME",
    "find": "capsule find 'task' (code and its tests)",
    "rename": "capsule rename OLD NEW",
}
_HOW_TO_EDIT = {
    "edit": "Edit files and test (--before also runs CMD on the old code with your new tests):\n"
    "capsule edit --check CMD --before <<'E'\n"
    "PATH\n<<<<<<< SEARCH\nold (empty appends)\n=======\nnew\n>>>>>>> REPLACE\nE"
}
_ELSEWHERE = ". capsule is {}"
_WITHOUT_CODE = "Actions expand, discover"

# Seen only when a search loads the tool, so these are long, and have the words that a model would search for.
_READS = {
    "read": "Read and navigate source code: a function, class, method or symbol by name, whole, with no search "
    'first, or files and line ranges, several at once. "NAME", "Class.method", "PATH", "PATH:10-40" or "PATH:NAME"',
    "find": "Find code: search the project, repository or codebase for the functions that best match a task, a bug "
    'report or a question about where something is implemented. "task in words"',
    "uses": "Find references: the definition, callers, usages and mentions of a name, as lines, like grep with the "
    'enclosing function. See the impact of a refactor. "NAME"',
    "outline": 'Outline the structure of a file or folder: list its symbols with signatures. "PATH"',
    "tests": 'Affected tests: which tests to run for a change, most likely first. "PATH" or "NAME", or no payload',
    "expand": "Get the original, full output behind a line [capsule expand ID]. "
    '"ID", or {"capsule_id", "start_line", "end_line"}',
    "search": 'Search stored output, notes and indexed documents. "words"',
    "discover": 'List every action, or the fields of one. "ACTION", or no payload',
}
_CHANGES = {
    "edit": "Edit or patch several files in one transaction, with a syntax check. "
    '"PATH\\n<<<<<<< SEARCH\\nold\\n=======\\nnew\\n>>>>>>> REPLACE"',
    "rename": 'Refactor: rename a symbol across the project. {"old", "new"}, with "preview": true to look first',
    "replace": 'Find and replace text in many files. {"find", "put"}, with "preview": true to look first',
    "undo": "Undo or revert the last edit, rename or replace. No payload",
    "run": 'Run a command, and get its output shortened. "COMMAND"',
    "remember": 'Keep a note for later conversations. "text"',
}
_READ_TOOL = "Only reads. Give an action and its payload:"
_FULL_TOOL = "Change code. It also takes every action of capsule_read. Give an action and its payload:"
_ALSO_IN_SHELL = "Each is also a shell command: capsule ACTION ARGUMENTS."
_READ_HINTS = {
    "read": "read show view go to definition of a function class method symbol by name source code",
    "find": "find search project repository codebase",
    "uses": "references usages callers who calls this refactor",
    "outline": "outline file structure",
    "tests": "affected tests which test",
    "expand": "expand original output",
}
_CHANGE_HINTS = {
    "edit": "edit patch code",
    "rename": "refactor rename symbol project",
    "replace": "search and replace across files",
    "undo": "undo",
}

# For a client that is no host. It may have no shell, and pays for every word.
_PLAIN = "[capsule expand ID]: capsule_read action expand, payload {capsule_id,start_line,end_line}."
_PLAIN_READS = {
    "read": "read NAME|PATH:10-40 (whole symbols)",
    "uses": "uses NAME",
    "find": "find TASK",
    "outline": "outline PATH",
    "tests": "tests PATH",
    "discover": "discover",
}
_PLAIN_CHANGES = {"edit": "edit (path, SEARCH/REPLACE blocks)", "run": "run COMMAND", "discover": "any other"}


class Wording(NamedTuple):
    instructions: str
    capsule: str
    capsule_read: str
    hints: Mapping[str, str] = {}
    """By tool, words that count for more in a search, and that no model is shown."""


def wording_for(client: McpClient | None, actions: Collection[str]) -> Wording:
    """Give the server's instructions and its tools' descriptions. They name only these *actions*."""

    def offered(texts: Mapping[str, str]) -> list[str]:
        return [text for action, text in texts.items() if action in actions]

    def catalog(heading: str, texts: Mapping[str, str]) -> str:
        lines = (f"- {action}: {text}" for action, text in texts.items() if action in actions)
        return "\n".join([heading, *lines, _ALSO_IN_SHELL])

    if client is None:
        changes, reads = (f"Actions: {', '.join(offered(each))}" for each in (_PLAIN_CHANGES, _PLAIN_READS))
        return Wording(_PLAIN, changes, reads)
    commands = "; ".join(offered(_COMMANDS))
    where = "" if client.shell_word == "capsule" else _ELSEWHERE.format(client.shell_word)
    frame = _IN_INSTRUCTIONS if client.defers_tools else _IN_DESCRIPTION
    brief = frame.format(commands + where) if commands else _WITHOUT_CODE
    if client.defers_tools:
        hints = {"capsule": " ".join(offered(_CHANGE_HINTS)), "capsule_read": " ".join(offered(_READ_HINTS))}
        return Wording(
            "\n".join([brief, *offered(_HOW_TO_EDIT)]),
            catalog(_FULL_TOOL, _CHANGES),
            catalog(_READ_TOOL, _READS),
            hints,
        )
    # Some hosts drop a server's instructions, and the others wrap them in words of their own.
    return Wording("", "Any action", brief)
