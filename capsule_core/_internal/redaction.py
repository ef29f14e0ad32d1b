"""Mask what looks like a secret in text that is kept or shown beside an exact original."""

import re

_MASK = "[redacted]"
_NAME = r"(?:pass(?:word|wd|phrase)|pwd|secret|token|api[_-]?key|(?:access|private|secret)[_-]?key|credentials?)"
_NAME_CUES = "passw passp pwd secret token key credential"
_VALUE = r"""(?:"[^"\n]{1,500}"|'[^'\n]{1,500}'|["']?[^\s"',;&]+)"""
# Each pattern follows the substrings of which it needs one, so that a cold hook seldom has to compile it.
# It keeps its first group. Every repeat is bounded or cannot overlap its neighbour, so matching stays linear.
_SECRETS = (
    ("-----begin", r"(?s)()-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----.*?(?:-----END [A-Z ]{0,50}-----|\Z)"),
    ("authorization cookie", r"(?i)((?:authorization|cookie)[\"']?[ \t]{0,4}[:=][ \t]{0,4})[^\r\n]+"),
    ("bearer", r"(?i)(\bbearer )[\w.~+/=-]{8,}"),
    (_NAME_CUES, rf"(?i)({_NAME}(?:[_-]\w{{1,30}})?[\"']?[ \t]{{0,4}}[:=][ \t]{{0,4}})(?![=:]){_VALUE}"),
    (
        "_pass _pw _key _auth _dsn",
        rf"([A-Z]_(?:PASS|PW|KEY|AUTH|DSN)[\"']?[ \t]{{0,4}}[:=][ \t]{{0,4}})(?![=:]){_VALUE}",
    ),
    (_NAME_CUES, rf"(?i)([_.]{_NAME} )[\w/+=.-]{{16,}}"),
    ("-u", r"((?:\s-u|\s--user)[ =][^\s:]{1,200}:)(?!\d+\s)\S+"),
    (_NAME_CUES, rf"(?i)(--[\w-]{{0,30}}{_NAME} )(?!-){_VALUE}"),
    (_NAME_CUES, rf"(?i)(\b(?:password|passphrase|api key|secret|token) is )(?=\S{{0,40}}\d){_VALUE}"),
    ("://", r"(://[^\s/:@]{0,200}:)[^\s/@]{1,500}(?=@)"),
    ("akia asia", r"()\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"),
    (
        "gh github_pat_ glpat- xox sk- k_live_ k_test_ aiza npm_ hf_ pypi-",
        r"()\b(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|sk-|[sr]k_(?:live|test)_|AIza|npm_|hf_|pypi-)"
        r"(?=[\w-]{0,60}[0-9A-Z])[\w-]{16,}",
    ),
    ("eyj", r"()(?<![\w-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]{8,}"),
)


def redact(text: str) -> str:
    """Mask passwords, tokens, keys and credentials in addresses. It goes by shape, so it can miss one."""
    lowered = text.casefold()
    for cues, pattern in _SECRETS:
        if any(cue in lowered for cue in cues.split()):
            text = re.sub(pattern, rf"\1{_MASK}", text)
    return text
