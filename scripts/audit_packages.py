"""Fail if a package holds a secret, a private path or a stray file: python scripts/audit_packages.py [ARCHIVE...]

Without arguments it builds the source archive and the wheel of this checkout, and audits both.
"""

import re
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
_RULE = r"capsule_plugins/profiles/rules/\w+/[\w-]+\.(?:toml|txt)"
_DATA = r"common_tokens\.txt|SKILL\.md"
_CODE = rf"capsule_(?:cli|core|mcp|plugins)/(?:\w+/)*(?:\w+\.(?:py|sh|js)|py\.typed|{_DATA})|{_RULE}"
_IN_WHEEL = rf"{_CODE}|[\w.-]+\.dist-info/(?:METADATA|RECORD|WHEEL|entry_points\.txt|licenses/LICENSE)"
_IN_SOURCE = (
    rf"{_CODE}|docs/(?:\w+/)?[\w-]+\.(?:md|py|svg)|examples/(?:[\w-]+/)*[\w-]+\.(?:md|py|toml|txt)"
    r"|(?:CHANGELOG|CONTRIBUTING|README|SECURITY)\.md|LICENSE|PKG-INFO|pyproject\.toml|\.gitignore"
)
_FORBIDDEN = {
    "a private key": r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----\s+[\w+/:-]{10}",
    "an access token": r"\b(?:A[KS]IA[A-Z0-9]{16}|gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}|sk-[\w-]{30,}"
    r"|xox[abprs]-[\w-]{20,}|AIza[\w-]{35}|(?:npm|hf)_[A-Za-z0-9]{30,}|pypi-[\w-]{50,}|eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.)",
    "a password in an address": r"\b[a-z]+://[\w.%-]+:[\w.%!+-]+@[\w.-]+",
    "an assigned secret": r"(?i)(?:password|secret|api_?key|token)"
    r"""["']? ?[:=] ?["'](?=[a-z+/_-]*\d)[\w+/=-]{16,}["']""",
    # The documents call their reader "you" or "me".
    "a private path": r"(?<![\w.~])(?:/home/|/Users/|[A-Z]:\\+Users\\+)(?!(?:you|me)\b)\w+|(?<![\w.~])/root/\w",
    "this machine's path": "|".join(
        rf"(?<![\w.~]){re.escape(str(path))}/" for path in (ROOT, Path(sys.prefix)) if path != Path("/usr")
    ),
}


def build(folder: Path) -> list[Path]:
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-d", folder], cwd=ROOT, check=True)
    return sorted(folder.iterdir())


def members(archive: Path) -> Iterator[tuple[str, bytes | None]]:
    """Give each file's name and bytes. A link has no bytes."""
    if archive.suffix == ".whl":
        with zipfile.ZipFile(archive) as wheel:
            yield from ((each.filename, wheel.read(each)) for each in wheel.infolist() if not each.is_dir())
        return
    with tarfile.open(archive) as source:
        for each in source:
            if not each.isdir():
                file = source.extractfile(each) if each.isfile() else None
                yield each.name.partition("/")[2], file.read() if file else None


def findings(archive: Path) -> Iterator[str]:
    """Name each place, and never quote it: the report may be public."""
    expected = _IN_WHEEL if archive.suffix == ".whl" else _IN_SOURCE
    files = dict(members(archive))
    if "capsule_core/__init__.py" not in files:
        yield f"{archive.name}: Capsule is not in it"
    for name, data in files.items():
        if data is None or b"\0" in data or not re.fullmatch(expected, name):
            yield f"{archive.name}: {name}: a stray file"
        text = (data or b"").decode(errors="replace")
        for kind, pattern in _FORBIDDEN.items():
            for found in re.finditer(pattern, text):
                line = text.count("\n", 0, found.start()) + 1
                yield f"{archive.name}: {name}, line {line}: {kind}"


def main(arguments: list[str]) -> int:
    with tempfile.TemporaryDirectory() as folder:
        archives = [Path(argument) for argument in arguments] or build(Path(folder))
        try:
            found = [finding for archive in archives for finding in findings(archive)]
        except (OSError, tarfile.TarError, zipfile.BadZipFile) as error:
            sys.exit(f"An archive cannot be read: {error}\nName a .whl or .tar.gz file, or nothing to build both.")
    advice = "Remove each, or leave its file out in pyproject.toml."
    print("\n".join([*found, advice]) if found else f"Clean: {', '.join(archive.name for archive in archives)}")
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
