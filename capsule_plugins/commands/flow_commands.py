"""Which commands a flow knows to leave the sources alone. It guards against slips, and is no sandbox."""

import re

from capsule_core import Invocation, parse_command

_OBSERVERS = frozenset(
    re.split(
        r"\s+",
        """[ [[ ag awk basename cat cd cmp column comm cut date df diff dirname du echo egrep exit false fd fgrep file
        find get-childitem get-content grep head jq ls md5sum nl od printf ps pwd readlink realpath rg sed
        select-string seq sha1sum sha256sum sleep sort stat tac tail test tr tree true uname uniq wc which whoami
        ctest eslint flake8 jest mocha mypy phpunit pylint pyright pytest rspec shellcheck unittest vitest""",
    )
)
_SCRIPTS = r"(?:run )?(?:test|lint|check|typecheck|build)|ls|list|outdated"
_SUBCOMMANDS = {
    "git": r"blame|cat-file|describe|diff|grep|log|ls-files|ls-tree|merge-base|rev-list|rev-parse|shortlog|show|status"
    r"|branch(?: (?:-[arv]+|--list|--show-current))*$",
    "cargo": "build|check|clippy|metadata|test|tree|fmt --check",
    "go": "build|list|test|vet",
    "dotnet": "build|test",
    "make": "(?:check|lint|test)$",
    "node": "--check|--test",
    "pip": "check|freeze|list|show",
    "ruff": "check|format.* --(?:check|diff)",
    "tsc": ".*--noEmit",
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), _SCRIPTS),
}
_WRITING_OPTIONS = {
    "awk": "-i|--in-?place",
    "fd": "-[xX]|--exec.*",
    "find": "-(?:delete|exec|ok|fprint|fls).*",
    "jest": "-u",
    "sed": "-[a-zA-Z]*i.*|--in-place.*",
    "sort": "-[a-zA-Z]*o.*",
    "vitest": "-u",
}
_WRITES = "--(?:fix|write|update|snapshot-update)(?:[=S-].*)?|--output(?:=.*)?"


def is_known_check(line: str) -> bool:
    """Say whether every program in the line only observes, tests or builds."""
    invocations = parse_command(re.sub(r"[\d&]?>>? *(?:/dev/null|&\d)", "", line))
    return bool(invocations) and all(map(_is_check, invocations))


def _is_check(invocation: Invocation) -> bool:
    program, args = invocation.program, invocation.args
    writing = "|".join(filter(None, [_WRITES, _WRITING_OPTIONS.get(program)]))
    if invocation.redirected or any(re.fullmatch(writing, arg) for arg in args):
        return False
    if program in _OBSERVERS or args in (("--version",), ("--help",)):
        return True
    words = re.sub(r"^(?:-C \S+ |--no-pager )+", "", " ".join(args))
    return program in _SUBCOMMANDS and bool(re.match(rf"(?:{_SUBCOMMANDS[program]})(?:[ :]|$)", words))
