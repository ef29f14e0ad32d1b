"""The never-store list: the commands, files and bytes that are known to hold secrets."""

import fnmatch
import re

from capsule_core._internal.patterns import matches_command
from capsule_core._internal.settings import OutputSettings
from capsule_core._internal.shell import Invocation, operands
from capsule_core._internal.views.capture import SEARCHERS, Capture

_SECRET_FILE = re.compile(
    r"\.env(?:\*|rc|\.(?!example$|sample$|template$|dist$).+)?|.+\.(?:env|pem|key|p12|pfx|ppk|keystore|jks)"
    r"|id_(?:rsa|dsa|ecdsa|ed25519)(?:_sk)?|[._]netrc|\.(?:npmrc|pypirc|pgpass|git-credentials)|environ"
)
# Code and manuals name the marker too. A key has a body: Base64 soon after it, or one word that ends a line or string.
_PRIVATE_KEY = (
    rb"(?s)BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    rb"(?:.{0,300}?[A-Za-z0-9+/=]{40}|(?:\r?\n|(?: |\\n)\w)[\w+/=.-]*+(?![^\r\n\"'\\]))"
)
_SECRET_PATHS = (".aws/credentials", ".docker/config.json", ".kube/config")
_PRINTS_SECRETS = {
    "gh": ("auth", "token"),
    "gcloud": ("auth",),
    "aws": ("secretsmanager",),
    "pass": ("show",),
}
_PRINTS_NO_FILE = frozenset({"source", ".", "cp", "mv", "rm", "touch", "chmod", "ls", "test", "[", "find", "venv"})
# Their first operand is a pattern or a script: `process.env` and `.items[].key` name no file.
_TAKES_A_SCRIPT = SEARCHERS | {"jq", "yq", "awk", "sed"}
_SCRIPT_OPTION = r"-e.|-f|--(?:regexp|expression|file)="
_VALUED_OPTIONS = ("-A", "-B", "-C", "-m", "-g", "-t", "--glob", "--type", "--include", "--exclude")


def is_secret_source(capture: Capture, settings: OutputSettings) -> bool:
    names = [capture.path] if capture.path else []
    hands_on_names = any("xargs" in each.wrappers or "-exec" in each.args for each in capture.invocations)
    for invocation in capture.invocations:
        if _prints_secrets(invocation):
            return True
        if hands_on_names or invocation.program not in _PRINTS_NO_FILE:
            names += _file_arguments(invocation)
    return any(_is_secret_file(name, settings) for name in names) or matches_command(
        settings.never_store_commands, capture.command
    )


def _prints_secrets(invocation: Invocation) -> bool:
    program, args = invocation.program, invocation.args
    if program in ("env", "printenv") or any(arg.lower() in ("env:", "env:*") for arg in args):
        return True
    if program in ("set", "export", "declare", "typeset"):
        return not args or (program != "set" and all(arg.startswith("-") for arg in args))
    if program in ("docker", "kubectl") and "exec" in args:
        return args[-1] in ("env", "printenv")
    return program in _PRINTS_SECRETS and args[: len(_PRINTS_SECRETS[program])] == _PRINTS_SECRETS[program]


def _file_arguments(invocation: Invocation) -> list[str]:
    program, args = invocation.program, invocation.args
    if program == "git" and args[:1] == ("grep",):
        program, args = "grep", args[1:]
    if program not in _TAKES_A_SCRIPT or any(re.match(_SCRIPT_OPTION, arg) for arg in args):
        return [*operands(args, valued=("--env-file",)), *invocation.inputs]
    words = operands(args, valued=())
    script = next(iter(operands(args, valued=_VALUED_OPTIONS if program in SEARCHERS else ())), None)
    if script is not None:
        words.remove(script)
    return [*words, *invocation.inputs]


def _is_secret_file(path: str, settings: OutputSettings) -> bool:
    path = path.replace("\\", "/").lower()
    name = path.rpartition("/")[2].rpartition(":")[2]
    if (_SECRET_FILE.fullmatch(name) and " " not in name) or path.endswith(_SECRET_PATHS):
        return name != "environ" or path.startswith("/proc/")
    return any(
        fnmatch.fnmatchcase(name, glob) or fnmatch.fnmatchcase(f"/{path}", f"*/{glob.lstrip('/')}")
        for glob in map(str.lower, settings.never_store_files)
    )


def holds_secret(data: bytes) -> bool:
    """A private key, or a search hit in or a diff of a `.env` file, whichever command printed it."""
    if b"PRIVATE KEY" in data and re.search(_PRIVATE_KEY, data):
        return True
    name = rb"\.env(?<![^/\n ]\.env)(?:\.(?!example|sample|template|dist)\w+){0,3}"
    return b".env" in data and bool(re.search(name + rb"(?::(?:\d+:)?(?:export )?\w+=|\n@@ | <==\n)", data))
