"""The never-store list: the commands, files and bytes that are known to hold secrets.

Every tool result comes through here. So each pattern waits behind a substring test, and all take linear time.
"""

import fnmatch
import re
import sys
from collections.abc import Iterable, Iterator

from capsule_core._internal.patterns import literal_finder, matches_command
from capsule_core._internal.settings import OutputSettings
from capsule_core._internal.shell import SEARCHERS, Invocation, operands, parse_command
from capsule_core._internal.text import ESCAPE

# Files

_SECRET_FILE = (
    r"\.env(?:\*|rc|\.(?!(?:.*\.)?(?:example|sample|template|dist)$).+)?|.+\.(?:env|pem|key|p12|pfx|ppk|keystore|jks)"
    r"|id_(?:rsa|dsa|ecdsa|ed25519)(?:_sk)?|[._]netrc|.+\.tfstate(?:\.backup)?|kubeconfig"
    r"|\.(?:npmrc|pypirc|pgpass|git-credentials|htpasswd|vault-token|dockercfg|s3cfg|my\.cnf)"
    r"|\.?(?:secrets?|(?:application_default_)?credentials)\.(?:ya?ml|json|toml)"
)
_SECRET_PATHS = (
    "/.aws/credentials /.docker/config.json /.kube/config /gh/hosts.yml /.codex/auth.json /etc/shadow".split()
)
# Every name above holds one of these.
_FILE_CUES = (
    b".env .pem .key .p12 .pfx .ppk .jks id_rsa id_dsa id_ecdsa id_ed25519 netrc .tfstate kube .npmrc .pypirc .pgpass "
    b"credentials .htpasswd .vault-token .docker .s3cfg .my.cnf secret. secrets. hosts.yml auth.json /shadow"
).split()
# How output says which file its lines are from: a search's hit, context or heading, a diff, and `head` of several.
_ATTRIBUTIONS = (
    r"(.+?):\d+:",
    r"(.+?)-\d+-",
    r"((?:[a-z]:)?[^\n:]+):\S",
    r"(\S+)\r?\n\d+[:-]",
    r"(?:\+\+\+|---) ([^\t\r\n]+)[^\n]*\n(?:@@ |\+\+\+ )",
    r"==> (.+) <==",
)
_LONGEST_PATH = 300

# Commands

# By program, a pattern of its arguments.
_PRINTS_SECRETS = {
    **dict.fromkeys(["env", "printenv", "get-secret", "sops", "secret-tool", "gopass", "get-storedcredential"], ""),
    **dict.fromkeys(["export", "declare", "typeset"], r"^(?:-\S+ ?)*+$"),
    **dict.fromkeys(["echo", "printf", "write-output"], r"[$%]\{?[\w:]{0,60}?(?:token|secret|password|_key)\b"),
    **dict.fromkeys(["kubectl", "oc"], r"(?<!\S)secrets?(?![^\s/,])|config view|create token|whoami -t"),
    "set": r"^\w*$",
    "ansible-vault": r"view|decrypt",
    "aws": r"secretsmanager|get-parameter|assume-role|-token\b|get-login|configure (?:get|export)|create-access-key",
    "az": r"keyvault secret|get-access-token|keys list|credential|create-for-rbac",
    "bw": r"^(?:get|list|export)",
    "doppler": r"^secrets",
    "gcloud": r"^auth|secrets versions access",
    "gh": r"^auth (?:token|status.* (?:-t|--show-token))",
    "git": r"^credential",
    "gpg": r"--decrypt|--export-secret|(?<!\S)-d\b",
    "helm": r"get (?:values|all|manifest)",
    "heroku": r"^(?:config|auth:token)",
    "op": r"^(?:read|inject|item get)",
    "pass": r"^(?!ls|list|find)",
    "security": r"find-\w+-password|dump-keychain|^export",
    **dict.fromkeys(["terraform", "tofu"], r"output .{0,200}-(?:json|raw)|state pull|show .{0,200}-json"),
    "vault": r"^(?:read|kv get|token|login|print)",
}
# These run a command that starts somewhere among their arguments.
_RUNS_A_COMMAND = frozenset(
    "ssh docker docker-compose podman nerdctl kubectl oc powershell pwsh cmd wsl su doas chroot nsenter vagrant "
    "heroku fly gcloud lxc incus adb bash sh zsh dash fish eval watch".split()
)
_MOST_INNER_COMMANDS, _MOST_INNER_WORDS = 200, 50
_PRINTS_NO_FILE = frozenset("source . cp mv rm touch chmod ls test [ find venv".split())
# Their first operand is a pattern or a script: `process.env` and `.items[].key` name no file.
_TAKES_A_SCRIPT = SEARCHERS | {"jq", "yq", "awk", "sed"}
_SCRIPT_OPTION = r"-e.|-f|--(?:regexp|expression|file)="
_VALUED_OPTIONS = ("-A", "-B", "-C", "-m", "-g", "-t", "--glob", "--type", "--include", "--exclude")

# Content

# Code and manuals name the marker too. A key has a body: Base64 soon after it, or one word that ends a line or string.
_PRIVATE_KEY = (
    rb"(?s)BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    rb"(?:.{0,300}?[A-Za-z0-9+/=]{40}|(?:\r?\n|(?: |\\n)\w)[\w+/=.-]*+(?![^\r\n\"'\\]))"
)
# By a substring that it needs, the pattern of a format that says it holds a secret.
_SECRET_FORMATS = {
    b"PRIVATE KEY": _PRIVATE_KEY,
    b"Private-Lines: ": rb"Private-Lines: \d+\s{1,2}[\w+/]{20}",
    b"SecureString": rb'"Type": ?"SecureString",\s{0,40}"Value"',
    b'"sensitive"': rb'"sensitive": ?true,[^{}]{0,200}"value"',
    b"Secret": rb'(?s)kind"?: ?"?Secret\b(?:",|\r?\n)(?:.{0,400}?[dD]ata"?:|\s{0,40}"?metadata)',
}
# By its prefix, the rest of a credential that a service issues.
_TOKENS = {
    **dict.fromkeys([b"AKIA", b"ASIA"], rb"[A-Z0-9]{16}\b"),
    **dict.fromkeys([b"ghp_", b"gho_", b"ghu_", b"ghs_", b"ghr_", b"npm_", b"hf_"], rb"[A-Za-z0-9]{30,200}"),
    **dict.fromkeys([b"github_pat_", b"glpat-", b"pypi-Ag", b"AIza", b"ya29.", b"hvs.", b"dop_v1_"], rb"[\w-]{20,200}"),
    **dict.fromkeys([b"sk_live_", b"rk_live_", b"whsec_", b"shpat_", b"AGE-SECRET-KEY-"], rb"[A-Za-z0-9]{20,200}"),
    b"sk-": rb"(?:(?:ant|proj|svcacct|or)-[\w-]{20,200}|[A-Za-z0-9]{32,200})",
    b"xox": rb"[abeprs]-\d[\w-]{16,200}",
    b"SG.": rb"[\w-]{22}\.[\w-]{43}",
    b"eyJ": rb"[\w-]{8,400}+\.eyJ[\w-]{8,4000}+\.[\w-]{16}",
    b"hooks.slack.com/services/": rb"\w{8,20}/\w{8,20}/\w{20,40}",
}
_SECRET_NAMES = (
    b"password passwd passphrase _pass _pwd secret token api_key apikey api-key access_key accountkey private_key "
    b"_auth key-data"
).split()
_ASSIGNMENT = (
    rb"(?i)(?:[_-]?(?:key(?:_base)?|string|\d{1,3}))?\\?[\"']?(?P<sign>=| {0,40}(?:=>?|:=?) {0,40})"
    rb"(?P<quote>\\?[\"']|)(?P<value>[\w+/~@!#^*.=-]{8,200}+)(?![(\[{<$%:])"
)
_HEADER = rb"(?i)\\?[\"']?: ?\\?[\"']?(?:bearer|basic|token) ([\w+/~.=-]{12,200})"
_USER_AND_PASSWORD = rb"://[^\s/:@]{0,100}+:([^\s/@${<]{4,200}+)@"
_PLACEHOLDER = rb"(?i)example|sample|change.?me|dummy|fake|placeholder|your|redacted|xxxx|0000000|\*\*\*|\.\.\."
_PAGING = (b"next", b"next_", b"page", b"page_", b"continuation", b"continuation_")
_CUES = (*_SECRET_FORMATS, *_TOKENS, *_SECRET_NAMES, *_FILE_CUES, b"")
_LOWERED_CUES = tuple(map(bytes.lower, _CUES))
_OVERLAP_BYTES = 8192
# From this size on, a pass for each cue costs more than loading RE2.
_LARGE_BYTES = 512 << 10


def is_secret_source(settings: OutputSettings, *, command: str = "", path: str = "") -> bool:
    """Say whether a command prints a secret, or it or *path* names a file of secrets."""
    invocations = list(_all_invocations(command))
    names = [path] if path else []
    hands_on_names = any("xargs" in each.wrappers or "-exec" in each.args for each in invocations)
    for invocation in invocations:
        if _prints_secrets(invocation):
            return True
        if hands_on_names or invocation.program not in _PRINTS_NO_FILE:
            names += _file_arguments(invocation)
    is_listed = matches_command(settings.never_store_commands, command)
    return is_listed or any(_is_secret_file(name, settings) for name in set(names))


def holds_secret(chunks: Iterable[bytes], settings: OutputSettings) -> bool:
    """Say whether bytes hold a credential of a known shape, or lines of a file of secrets."""
    overlap = b""
    for chunk in chunks:
        data = overlap + chunk
        overlap = data[-_OVERLAP_BYTES:]
        data = data.replace(b"\0", b"")  # What is left of UTF-16 is the ASCII that the patterns know.
        if b"\x1b" in data:
            data = re.sub(ESCAPE.encode(), b"", data)
        lowered = data.lower()
        absent = _absent_cues(lowered)
        if _has_known_format(data, absent) or _has_named_value(data, lowered, absent):
            return True
        if _quotes_secret_file(lowered, absent, settings):
            return True
    return False


def _all_invocations(command: str) -> Iterator[Invocation]:
    """Give a command's programs, and all that it may run on another machine, in a container or in another shell."""
    commands = [command]
    for each in commands:
        for invocation in parse_command(each):
            yield invocation
            if invocation.program in _RUNS_A_COMMAND:
                # Which options take a value differs by program and version, so every later word may start the command.
                starts = [at for at, word in enumerate(invocation.args) if not word.startswith("-")]
                for at in starts[: _MOST_INNER_COMMANDS - len(commands)]:
                    if (inner := " ".join(invocation.args[at : at + _MOST_INNER_WORDS])) not in commands:
                        commands.append(inner)


def _prints_secrets(invocation: Invocation) -> bool:
    arguments = " ".join(invocation.args).lower()
    lists_variables = "env:" in arguments and re.search(r"(?<!\S)env:[\\/]?[\w*]*(?!\S)", arguments)
    if lists_variables or invocation.program.endswith("::getenvironmentvariables"):
        return True
    pattern = _PRINTS_SECRETS.get(invocation.program)
    return pattern is not None and bool(re.search(pattern, arguments))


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
    # Many volumes ignore letter case, and Windows also ignores dots and spaces at the end.
    path = "/" + path.replace("\\", "/").lower().removesuffix("::$data").rstrip(". ")
    name = path.rpartition("/")[2].rpartition(":")[2]
    if path.endswith(tuple(_SECRET_PATHS)) or (name == "environ" and "/proc/" in path):
        return True
    if " " not in name and any(cue.decode() in name for cue in _FILE_CUES) and re.fullmatch(_SECRET_FILE, name):
        return True
    return any(
        fnmatch.fnmatchcase(name, glob) or fnmatch.fnmatchcase(path, f"*/{glob.lstrip('/')}")
        for glob in map(str.lower, settings.never_store_files)
    )


def _places(data: bytes, cues: Iterable[bytes]) -> Iterator[tuple[bytes, int, int]]:
    """Give each cue wherever it occurs, with its start and its end."""
    for cue in cues:
        start = data.find(cue)
        while start >= 0:
            yield cue, start, start + len(cue)
            start = data.find(cue, start + max(len(cue), 1))


def _absent_cues(lowered: bytes) -> set[bytes]:
    """Find in one pass the cues that the data lacks. The empty text always matches, unless RE2 gives up."""
    pays = len(lowered) >= _LARGE_BYTES or "re2" in sys.modules
    found = pays and literal_finder(_LOWERED_CUES).Match(lowered)
    return set(_CUES).difference(map(_CUES.__getitem__, found)) if found else set()


def _has_known_format(data: bytes, absent: set[bytes]) -> bool:
    if any(cue in data and re.search(_SECRET_FORMATS[cue], data) for cue in _SECRET_FORMATS.keys() - absent):
        return True
    for prefix, start, end in _places(data, _TOKENS.keys() - absent):
        before = data[max(start - 2, 0) : start]
        starts_word = before == b"\\n" or not (before[-1:].isalnum() or before.endswith((b"-", b"_")))
        match = starts_word and re.compile(_TOKENS[prefix]).match(data, end)
        if match and not re.search(_PLACEHOLDER, match[0]) and len(set(match[0])) > 6:
            return True
    return False


def _has_named_value(data: bytes, lowered: bytes, absent: set[bytes]) -> bool:
    """Say whether a literal that looks like a credential stands where one belongs."""
    for _, start, end in _places(lowered, {*_SECRET_NAMES} - absent):
        if (match := re.compile(_ASSIGNMENT).match(data, end)) and not lowered.endswith(_PAGING, 0, start):
            is_variable = match["sign"] == b"=" and data[start:end].isupper()
            if _looks_real(match["value"], is_literal=is_variable or bool(match["quote"])):
                return True
    for _, _, end in _places(lowered, [b"authorization"]):
        if (match := re.compile(_HEADER).match(data, end)) and _looks_real(match[1], is_literal=True):
            return True
    passwords = re.findall(_USER_AND_PASSWORD, data) if b"://" in data else []
    return any(_looks_real(password, is_literal=True) for password in passwords)


def _looks_real(value: bytes, *, is_literal: bool) -> bool:
    """Tell a credential from a placeholder, a word or, unless it *is_literal*, a name in code such as `sha256_hash`."""
    if not re.search(rb"[A-Za-z]", value) or re.search(_PLACEHOLDER, value):
        return False
    if len(re.findall(rb"\d+", value)) >= (1 if is_literal else 2):
        return True
    # In a name, a capital starts a word. In random letters it follows no such rule.
    return len(value) >= 16 and len(re.findall(rb"[a-z][A-Z](?![a-z]{2})", value)) >= 3


def _quotes_secret_file(lowered: bytes, absent: set[bytes], settings: OutputSettings) -> bool:
    own_cues = [max(re.split(r"\[.*?\]|[*?/]", glob.lower()), key=len).encode() for glob in settings.never_store_files]
    starts = set()
    for _, start, _ in _places(lowered, {*_FILE_CUES, *own_cues} - absent):
        if (line := lowered.rfind(b"\n", max(start - _LONGEST_PATH, 0), start) + 1) or start <= _LONGEST_PATH:
            starts.add(line)
    names = set()
    for start in starts:
        text = lowered[start : start + _LONGEST_PATH + 50].decode(errors="replace")
        names |= {match[1] for pattern in _ATTRIBUTIONS if (match := re.match(pattern, text))}
    return any(_is_secret_file(name, settings) for name in names)
