"""TOML whose errors name the line and the key."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import attrs

from capsule_core import PayloadError, plugin
from capsule_plugins.research.documents.text import decode, place, quote, read_bytes
from capsule_plugins.research.errors import ResearchError

T = TypeVar("T")
_TOML_LINE = re.compile(r"""\s*(?:(\[\[?)([^\]]+)\]|([\w."' -]{1,200})=)""")
# tomllib takes quadratic time over the parts of a dotted key.
_DEEP_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:\\.|[^"\\\n])*+"|'[^'\n]*+')[ \t]*+){64}""")


@attrs.frozen
class Toml:
    """A parsed TOML file that can still say where a key stands."""

    name: str
    text: str
    data: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> "Toml":
        return cls.parse(read_bytes(path), str(path))

    @classmethod
    def parse(cls, source: str | bytes, name: str) -> "Toml":
        """Parse a file's bytes, or its exact text. Both are decoded here, which drops a byte-order mark."""
        text = decode(source.encode(errors="surrogatepass") if isinstance(source, str) else source, name)
        if _DEEP_KEY.search(text):
            raise ResearchError(f"{name} is nested too deeply: a key has over 64 parts.")
        try:
            return cls(name, text, tomllib.loads(text))
        except RecursionError:
            raise ResearchError(f"{name} is nested too deeply.") from None
        except ValueError as error:
            problem, _, where = str(error).partition(" (at ")
            found = re.match(r"line (\d+)", where)
            line = int(found[1]) if found else text.rstrip().count("\n") + 1
            column = re.search(r"column (\d+)", where)
            shown = quote(text, line, int(column[1]) if column else 0)
            keys = [key for number, key in _toml_keys(text) if number <= line]
            raise ResearchError(f"{place(name, line, keys[-1] if keys else '')}: {problem}. {shown}") from None

    def at(self, key: str) -> str:
        """Name the place of *key*, such as `checks[1].expr`, or of the nearest table that holds it."""
        lines = {known.replace("check[", "checks["): line for line, known in _toml_keys(self.text)}
        holder = key
        while holder and holder not in lines:
            holder = holder[: max(holder.rfind("."), holder.rfind("["), 0)]
        return place(self.name, lines.get(holder, 1), key)

    def build(self, cls: type[T], data: dict[str, Any] | None = None) -> T:
        """Make an attrs class from the file, or from *data* that was derived from it."""
        try:
            return plugin.structure(self.data if data is None else data, cls)
        except PayloadError as error:
            problem = str(error).split("; ")[0]
            key, colon, rest = problem.partition(": ")
            key, problem = (key, rest) if colon and " " not in key else ("", problem)
            if unknown := re.match(r"unknown field ([^\s,]+)", problem):
                key = f"{key}.{unknown[1]}".lstrip(".")
            key = re.sub(r"\['(.*?)'\]", r".\1", key)
            raise ResearchError(f"{self.at(key)}: {problem}.") from None


def _toml_keys(text: str) -> Iterator[tuple[int, str]]:
    table, counts = "", dict[str, int]()
    for number, line in enumerate(text.split("\n"), 1):
        if not (found := _TOML_LINE.match(line)):
            continue
        name = re.sub(r"""["' ]""", "", found[2] or found[3])
        if found[1] == "[[":
            counts[name] = counts.get(name, -1) + 1
            name = f"{name}[{counts[name]}]"
        if found[1]:
            table = name
        yield number, name if found[1] or not table else f"{table}.{name}"
