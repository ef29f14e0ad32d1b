"""Who made a capsule, and under which licence: the `[citation]` table of capsule.toml."""

import re
from pathlib import Path

import attrs

from capsule_core import option
from capsule_plugins.research.documents import Toml
from capsule_plugins.research.errors import ResearchError, require_extra

_ORCID = re.compile(r"(?:(?:https?://)?(?:www\.)?orcid\.org/)?((?:\d{4}-?){3}\d{3}[\dX])/?", re.IGNORECASE | re.ASCII)


@attrs.frozen(kw_only=True)
class Author:
    """A person to credit."""

    name: str
    orcid: str | None = None
    affiliation: str | None = None

    def __str__(self) -> str:
        details = ", ".join(filter(None, (self.affiliation, self.orcid)))
        return f"{self.name} ({details})" if details else self.name


@attrs.frozen(kw_only=True)
class Citation:
    """The authors and the licence. Neither has a default: only the user can know them."""

    authors: tuple[Author, ...] = option("Authors: tables with a name, and any orcid and affiliation.", default=())
    license: str | None = option("An SPDX id such as CC-BY-4.0, a licence's URL, or its name.", default=None)

    def table(self) -> dict[str, object]:
        """Give what is set, as TOML or JSON data."""
        return attrs.asdict(self, filter=lambda _, value: bool(value))

    def lines(self) -> list[str]:
        """Give what is set, as lines of plain text."""
        lines = [f"Authors: {'; '.join(map(str, self.authors))}"] if self.authors else []
        return [*lines, f"Licence: {self.license}"] if self.license else lines


@attrs.frozen(kw_only=True)
class _Manifest:
    citation: Citation = attrs.Factory(Citation)


def read_citation(manifest: Path) -> Citation:
    """Read and check a capsule's citation. Each ORCID iD is given as its URL."""
    document = Toml.read(manifest)
    typed = document.build(_Manifest, {"citation": document.data.get("citation", {})}).citation
    authors: list[Author] = []
    for number, author in enumerate(typed.authors):
        key = f"citation.authors[{number}]"
        if not author.name.strip():
            raise ResearchError(f"{document.at(f'{key}.name')}: give the author's name.")
        try:
            orcid = orcid_url(author.orcid) if author.orcid else None
        except ValueError as error:
            raise ResearchError(f"{document.at(f'{key}.orcid')}: {error}. Copy it from orcid.org.") from None
        if orcid and any(orcid == each.orcid for each in authors):
            raise ResearchError(f"{document.at(f'{key}.orcid')}: two authors have this iD. Give each their own.")
        affiliation = (author.affiliation or "").strip() or None
        authors.append(Author(name=author.name.strip(), orcid=orcid, affiliation=affiliation))
    return Citation(authors=tuple(authors), license=(typed.license or "").strip() or None)


def orcid_url(typed: str) -> str:
    """Give the URL of an ORCID iD. A mistyped iD would credit a stranger, so its check digit must fit."""
    if not (found := _ORCID.fullmatch(typed.strip())):
        raise ValueError(f"{typed[:80]!r} is not four groups of four digits")
    digits = found[1].replace("-", "").upper()
    total = 0
    for digit in digits[:-1]:
        total = (total + int(digit)) * 2
    if "0123456789X"[(12 - total % 11) % 11] != digits[-1]:
        raise ValueError(f"the check digit of {typed!r} does not fit")
    return "https://orcid.org/" + "-".join(digits[at : at + 4] for at in range(0, 16, 4))


def license_url(name: str) -> str | None:
    """Give the URL of a licence that is named by its URL or by one SPDX id."""
    if re.fullmatch(r"https?://[^\s<>\"]+", name):
        return name
    require_extra("research", "Looking up a licence")
    from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

    try:
        spdx = canonicalize_license_expression(name)
    except InvalidLicenseExpression:
        return None
    is_listed = re.fullmatch(r"[\w.-]+", spdx) and not spdx.startswith("LicenseRef-")
    return f"https://spdx.org/licenses/{spdx}" if is_listed else None
