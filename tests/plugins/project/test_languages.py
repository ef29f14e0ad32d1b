import ast

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsule_core import Engine, hookimpl
from capsule_plugins.project.index.chunks import chunks_of
from capsule_plugins.project.language import Language, Outline, Symbol
from capsule_plugins.project.languages import BUILT_IN
from capsule_plugins.project.languages.preprocessor import without_export_macros, without_macros

SAMPLES = {
    ".py": (
        "@wrap\ndef f():\n    x = '''\ndef no():\n'''\n\n\nif X:\n    class A:\n        async def m(self):\n"
        "            def inner(): pass\nLIMIT = 3\n",
        "f 1-5, A 9-11, A.m 10-11, LIMIT 12-12",
    ),
    ".js": (
        "const fs = require('fs');\n/** Doc. */\nexport function f() {\n  return '}';\n}\n"
        "module.exports = class A {\n  m() {\n  }\n  h = () => 1;\n};\nB.prototype.n = function () {\n};\n"
        "(function () {\n  function wrapped() {}\n})();\n",
        "f 3-5, A 6-10, A.m 7-8, A.h 9-9, B.n 11-12, wrapped 14-14",
    ),
    ".ts": (
        "export interface I {\n  a: 1\n}\nnamespace N {\n  export const c = <T>(x: T) =>\n    x\n}\n"
        "abstract class A {\n  @dec()\n  m(): void {\n  }\n}\n",
        "I 1-3, N 4-7, N.c 5-6, A 8-12, A.m 9-11",
    ),
    ".tsx": ("export default function App() {\n  return <a>{1}</a>\n}\n", "App 1-3"),
    ".go": (
        "package p\ntype (\n\tS struct {\n\t}\n)\nfunc (s *S[T]) M() {\n}\nconst A = 1\nvar (\n\tb = 2\n)\n",
        "S 3-4, S.M 6-7, A 8-8, b 10-10",
    ),
    ".rs": (
        "#[derive(Debug)]\nstruct S {\n}\nimpl<T> Show for S<T> {\n    /// Doc.\n    fn m(&self) {\n    }\n}\n"
        "macro_rules! go {\n    () => {};\n}\n",
        "S 1-3, S 4-8, S.m 6-7, go 9-11",
    ),
    ".java": (
        "class A {\n  A() {\n  }\n  enum E {\n    X;\n    @Override\n    int m() {\n      return 1;\n    }\n  }\n}\n",
        "A 1-11, A.A 2-3, A.E 4-10, A.E.m 6-9",
    ),
    ".c": (
        "int f(void);\n#ifdef X\nstatic char *\nf(void)\n{\n}\n#endif\ntypedef struct {\n  int a;\n} T;\n"
        "#define M(x) \\\n  x\n",
        "f 3-6, T 8-10, M 11-12",
    ),
    ".cpp": (
        "namespace n {\ntemplate <class T>\nclass A {\n  int &m() {\n  }\n};\nvoid B<T>::k() {\n}\n}\n"
        'extern "C" {\nint c() {}\n}\n',
        "A 2-6, A.m 4-5, B.k 7-8, c 11-11",
    ),
    ".md": (
        "---\na: b\n---\n# One\n```\n# no\n```\n## Two\ntext\n\nThree\n=====\nend\n",
        "One 4-9, Two 8-9, Three 11-13",
    ),
}


def outline(suffix, text):
    return next(each for each in BUILT_IN if suffix in each.suffixes).outline(text.encode())


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("suffix", SAMPLES)
def test_symbols_have_their_true_lines(suffix, ending):
    source, expected = SAMPLES[suffix]
    found = outline(suffix, source.replace("\n", ending))
    assert ", ".join(f"{each.name} {each.first}-{each.last}" for each in found.symbols) == expected
    assert not found.damaged


@pytest.mark.parametrize("suffix", SAMPLES)
@given(cut=st.tuples(st.integers(0, 200), st.integers(0, 30)), junk=st.text("{}()\"'#\n /*aé", max_size=5))
def test_chunks_cover_each_line_once_however_a_file_is_mangled(suffix, cut, junk):
    source = SAMPLES[suffix][0]
    source = source[: cut[0]] + junk + source[sum(cut) :]
    count = len(source.removesuffix("\n").split("\n"))
    chunks = chunks_of(outline(suffix, source).symbols, count)
    assert [line for chunk in chunks for line in range(chunk.first, chunk.last + 1)] == list(range(1, count + 1))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("module.exports = {\n  a() {\n  },\n  'b': () => 1,\n  c: 2,\n};\n", "a function, b function"),
        ("const api = {\n  get() {},\n};\nconst table = {a: 1};\n", "api class, api.get function, table value"),
        ("const Row = memo((props) => 1);\nconst size = max(1, 2);\n", "Row function, size value"),
    ],
)
def test_javascript_functions_are_found_in_objects_and_wrappers(source, expected):
    assert ", ".join(f"{each.name} {each.kind}" for each in outline(".js", source).symbols) == expected


def test_markdown_in_comments_quotes_and_indented_code_has_no_sections():
    source = "# One\ra\n\n<!--\n# no\n-->\n\n> # no\n\n    # no\n\n## C#\n"
    assert [(each.name, each.first) for each in outline(".md", source).symbols] == [("One a", 1), ("C#", 11)]


def test_a_macro_after_a_namespaces_name_does_not_hide_its_functions():
    found = outline(".tcc", "namespace std VISIBLE(default)\n{\nint f() {\n}\n}\n")
    assert [each[:4] for each in found.symbols] == [("f", "function", 3, 4)]


MACROS = {
    "exported class": (".h", "class LIB_API A : B {\n public:\n  int m() {\n  }\n};\n", "A 1-5, A.m 3-4"),
    "class in capitals": (".h", "class HTTP_URL final {\n  int m() {}\n};\n", "HTTP_URL 1-3, HTTP_URL.m 2-2"),
    "annotations": (
        ".cc",
        "class A {\n  int n_ GUARDED_BY(mu_);\n  void m() LOCKS_EXCLUDED(mu_) {\n  }\n};\n",
        "A 1-5, A.m 3-4",
    ),
    "format attribute": (
        ".c",
        "static void printflike(1, 2)\nsay(char *f, ...)\n{\n}\nint\nnext(void)\n{\n}\n",
        "say 1-4, next 5-8",
    ),
    "branches that open a brace": (
        ".c",
        "int f(void) {\n#ifdef X\n  if (a) {\n#else\n  if (b) {\n#endif\n  }\n}\nint g(void) {\n}\n",
        "f 1-8, g 9-10",
    ),
    "test case": (".cc", "TEST_F(Cart, Adds) {\n}\n", "Cart.Adds 1-2"),
    "operators": (
        ".cc",
        "struct A::B {\n  operator bool() const {}\n  int operator()(int) {}\n  friend int f(B) {}\n};\n",
        "A.B 1-5, A.B.operator bool 2-2, A.B.operator() 3-3, A.B.f 4-4",
    ),
    "items in a macro": (
        ".rs",
        "cfg_net! {\n    pub struct S;\n}\nimpl S {\n    cfg_io! {\n        fn m() {\n        }\n    }\n}\n",
        "S 2-2, S 4-9, S.m 6-7",
    ),
}


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("case", MACROS)
def test_macros_do_not_hide_symbols_or_move_their_ends(case, ending):
    suffix, source, expected = MACROS[case]
    found = outline(suffix, source.replace("\n", ending))
    assert ", ".join(f"{each.name} {each.first}-{each.last}" for each in found.symbols) == expected
    assert not found.damaged


@given(st.lists(st.sampled_from(["#if A", "#else", "#endif", "\n", "\\\n", "LIB_API", "class ", "f", *"(){}; "])))
def test_blanking_macros_keeps_every_line_in_its_place(parts):
    source = "".join(parts).encode()
    assert without_macros(without_export_macros(source)).count(b"\n") == source.count(b"\n")


BODIES = [
    "    return 1",
    "    x = (\n1)",
    "    x = [\ny,\n    ]",
    '    s = """\ndef fake():\n    pass\n"""',
    '    """Doc.\n\n    More."""',
    "    if x:\n# dedented\n        y = 1",
    "    x = 1 + \\\n2",
    "    import inner",
    "\n    def closure():\n        pass\n",
]


@given(st.lists(st.tuples(st.sampled_from(["()", "(\n    a,\n) -> T"]), st.lists(st.sampled_from(BODIES), min_size=1))))
def test_python_functions_end_where_pythons_own_parser_says(functions):
    source = "".join(f"\ndef f{n}{head}:\n" + "\n".join(body) + "\n" for n, (head, body) in enumerate(functions))
    found = outline(".py", source)
    assert [each[:4] for each in found.symbols] == [
        (node.name, "function", node.lineno, node.end_lineno) for node in ast.parse(source).body
    ]
    assert found.imports == ["inner"] * ("import inner" in source)


IMPORTS = {
    "python": (
        "src/p/a.py",
        "import os\nfrom . import b\ndef f():\n    from p.sub.c import (x as y)\n# import p.no\ns = 'import p.no'\n",
        {"src/p/b.py": "", "src/p/sub/c.py": ""},
        {"src/p/__init__.py": "", "src/p/no.py": "", "src/p/os.py": ""},
    ),
    "typescript": (
        "app/a.ts",
        "import x from './b.js'\nexport * from '../c'\nconst d = await import('@/d')\nimport 'kit/e'\n"
        "require('./f')\n// import './no'\nArray.from('./no')\n",
        dict.fromkeys(["app/b.ts", "c/index.tsx", "src/d.ts", "packages/k/src/e.ts", "app/f.js"], ""),
        {
            "app/no.ts": "",
            "packages/k/package.json": '\ufeff{"name": "kit"}',
            "tsconfig.json": '{ // Aliases\r\n"compilerOptions": {"paths": {"@/*": ["./src/*"],}}}',
        },
    ),
    "go": (
        "cmd/main.go",
        'package main\nimport (\n"errors"\nx "example.com/m/lib"\n)\n',
        {"lib/a.go": "", "lib/b.go": ""},
        {"go.mod": "module example.com/m\r\n", "lib/a_test.go": "", "errors/e.go": ""},
    ),
    "rust": (
        "src/a.rs",
        "mod child;\nuse crate::{b::Thing, c::{self, d}};\nuse std::no;\nfn f() { crate::e::g() }\n"
        "mod tests { use super::*; }\ncfg_net! {\n    mod gated;\n}\nfn g() { super::up::h() }\n",
        dict.fromkeys(
            ["src/a/child.rs", "src/a/gated.rs", "src/up.rs", "src/b.rs", "src/c/mod.rs", "src/c/d.rs", "src/e.rs"], ""
        ),
        {"src/lib.rs": "", "src/no.rs": ""},
    ),
    "java": (
        "src/main/java/p/A.java",
        "package p;\nimport q.B;\nimport static q.C.make;\nimport r.*;\nimport java.util.List;\n"
        "class A extends D implements Beside {} // Not Unused\n",
        {f"src/main/java/{name}.java": "" for name in ("q/B", "q/C", "r/D", "p/Beside")},
        {f"src/main/java/{name}.java": "" for name in ("q/List", "r/Unused", "p/Unused", "q/Beside")},
    ),
    "c": (
        "src/a.c",
        '#include "b.h"\n# include <lib/c.h>\n#include <time.h>\n/* #include "no.h" */\n',
        dict.fromkeys(["src/b.h", "src/b.c", "include/lib/c.h"], ""),
        {"src/no.h": "", "other/time.h": ""},
    ),
}


@pytest.mark.parametrize("name", IMPORTS)
def test_imports_resolve_to_the_files_meant_and_no_others(write, project, name):
    path, source, imported, others = IMPORTS[name]
    write({path: source, **imported, **others})
    assert sorted(project("impact", target=path).data["dependencies"]) == sorted(imported)


@pytest.mark.parametrize(
    ("importer", "source", "imported"),
    [
        ("a.py", "import json\nfrom app.core.util import text\n", "util/text.py"),
        ("a.go", 'package core\nimport "example.com/app/core/util"\n', "util/text.go"),
        ("A.java", "package app.core;\nimport app.core.Text;\nclass A {}\n", "Text.java"),
        ("A.java", "package app.core;\nclass A extends Text {}\n", "Text.java"),
        ("a.c", "#include <core/text.h>\n", "text.h"),
    ],
)
def test_imports_resolve_where_the_root_is_itself_a_package(write, project, importer, source, imported):
    write({f"app/core/{importer}": source, f"app/core/{imported}": "", "app/core/__init__.py": ""})
    assert project("impact", importer, root="app/core").data["dependencies"] == [imported]


def test_a_changed_manifest_resolves_imports_again(write, project):
    write({"a.go": 'package a\nimport "new/lib"\n', "lib/b.go": "package lib\n", "go.mod": "module old\n"})
    assert project("impact", "a.go").data["dependencies"] == []
    write({"go.mod": "module new\n"})
    assert project("impact", "a.go").data["dependencies"] == ["lib/b.go"]


def engine_with(language, private_world):
    class Plugin:
        @hookimpl
        def capsule_languages(self):
            return [language]

    return Engine(private_world / "state", plugins=[Plugin()])


def test_a_plugin_adds_a_language_to_an_existing_index(write, project, private_world):
    write({"a.RECIPE": "stew\nneeds b.recipe\n", "b.recipe": "stock\n"})
    assert project("scan").data["symbols"] == 0

    def outline(source):
        lines = source.decode().splitlines()
        return Outline([Symbol(lines[0], "function", 1, len(lines), 1)], [line.split()[1] for line in lines[1:]])

    recipes = Language("recipe", (".recipe",), outline, lambda spec, importer, files: files.first([spec]))
    found = engine_with(recipes, private_world).call("project", {"operation": "impact", "target": "stock"})
    assert found.data["importers"] == ["a.RECIPE"]


@pytest.mark.parametrize("outline", [lambda source: 1 / 0, lambda source: Outline([Symbol("x", "type", 5, 999, 5)])])
def test_a_broken_language_leaves_its_files_searchable(shop, private_world, outline):
    engine = engine_with(Language("mine", (".py",), outline), private_world)
    assert engine.call("project", "scan").data["unparsable"] == 9
    assert engine.call("project", {"query": "send newsletter"}).data["files"][0] == "shop/mail.py"
