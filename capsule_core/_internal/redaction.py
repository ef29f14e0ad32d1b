"""Mask what looks like a secret in text that is kept or shown beside an exact original."""

import re

_MASK = "[redacted]"
_NAME = r"(?:pass(?:word|wd|phrase)|pwd|secret|token|api[_-]?key|(?:access|private|secret)[_-]?key|credentials?)"
_VALUE = r"""(?:"[^"\n]{1,500}"|'[^'\n]{1,500}'|["']?[^\s"',;&]+)"""
# Each keeps its first group. Every repeat is bounded or cannot overlap its neighbour, so matching stays linear.
_SECRETS = [
    re.compile(pattern)
    for pattern in (
        r"(?s)()-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----.*?(?:-----END [A-Z ]{0,50}-----|\Z)",
        r"(?i)((?:authorization|cookie)[\"']?[ \t]{0,4}[:=][ \t]{0,4})[^\r\n]+",
        r"(?i)(\bbearer )[\w.~+/=-]{8,}",
        rf"(?i)({_NAME}(?:[_-]\w{{1,30}})?[\"']?[ \t]{{0,4}}[:=][ \t]{{0,4}})(?![=:]){_VALUE}",
        rf"([A-Z]_(?:PASS|PW|KEY|AUTH|DSN)[\"']?[ \t]{{0,4}}[:=][ \t]{{0,4}})(?![=:]){_VALUE}",
        rf"(?i)([_.]{_NAME} )[\w/+=.-]{{16,}}",
        r"((?:\s-u|\s--user)[ =][^\s:]{1,200}:)(?!\d+\s)\S+",
        rf"(?i)(--[\w-]{{0,30}}{_NAME} )(?!-){_VALUE}",
        rf"(?i)(\b(?:password|passphrase|api key|secret|token) is )(?=\S{{0,40}}\d){_VALUE}",
        r"(://[^\s/:@]{0,200}:)[^\s/@]{1,500}(?=@)",
        r"()\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
        r"()\b(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|sk-|[sr]k_(?:live|test)_|AIza|npm_|hf_|pypi-)"
        r"(?=[\w-]{0,60}[0-9A-Z])[\w-]{16,}",
        r"()(?<![\w-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]{8,}",
    )
]


def redact(text: str) -> str:
    """Mask passwords, tokens, keys and credentials in addresses. It goes by shape, so it can miss one."""
    for pattern in _SECRETS:
        text = pattern.sub(rf"\1{_MASK}", text)
    return text
