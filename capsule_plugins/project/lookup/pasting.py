"""Find the macros of C and C++ that may build a name with `##`, which no search for the name finds."""

import re
from collections.abc import Iterator

from capsule_plugins.project.lookup.tree import Tree

_MACRO = re.compile(r"#[ \t]*define[ \t]+\w+\(([^)]*)\)((?:.*\\\n)*.*)")
_PASTED = re.compile(r"\b\w++(?:[ \t]*##[ \t]*\w++)+")
_MOST_PIECES = 5


def pasted_at(tree: Tree, word: str) -> Iterator[str]:
    """Give `PATH:LINE` of each macro that would spell *word* with arguments that some code passes."""
    paths = [path for path in tree.paths if (language := tree.languages.of(path)) and language.has_headers]

    def is_passed(argument: str) -> bool:
        passing = re.compile(rf"\b[A-Z_][A-Z\d_]*+\((?:[^()\n]{{0,200}},)?\s*{re.escape(argument)}\s*[,)]")
        return any(passing.search(file.text) for file in tree.containing(argument, paths))

    for file in tree.containing("##", paths):
        for macro in _MACRO.finditer(file.text):
            parameters = re.findall(r"\w+", macro[1])
            for pasted in _PASTED.finditer(file.text, *macro.span(2)):
                pieces = re.findall(r"\w+", pasted[0])
                if len(pieces) > _MOST_PIECES or set(pieces) <= set(parameters):
                    continue
                found = re.fullmatch("".join(r"(\w+)" if each in parameters else each for each in pieces), word)
                if found and all(map(is_passed, found.groups())):
                    number = file.text.count("\n", 0, pasted.start()) + 1
                    yield f"{file.path}:{number}"
