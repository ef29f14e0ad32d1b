import hashlib

import pytest

from capsule_core import PayloadError
from tests.plugins.project.conftest import padding
from tests.plugins.project.test_languages import outline

BLOCKS = {
    "nested": (
        "describe('a.b', () => {\n  it(\"c's\", () => {\n  })\n  describe.skip('d', function () {\n"
        "    test('e', async () => {})\n  })\n})\nit('f', () => {})\n",
        ["suite a.b 1-7", "test a.b > c's 2-3", "suite a.b > d 4-6", "test a.b > d > e 5-5", "test f 8-8"],
    ),
    "ava": (
        "test.serial.failing('it\\'s', t => {})\ntest('macro', withPage, 1)\n",
        ["test it's 1-1", "test macro 2-2"],
    ),
    "tables": (
        "it.each([\n  1,\n])('n %i', n => {})\ndescribe.each`\n a\n`('$a', () => {})\n",
        ["test n %i 1-3", "suite $a 4-6"],
    ),
    "loop": ("for (const m of all) {\n  test(`sends ${m}`, () => {})\n}\n", ["test sends ${m} 2-2"]),
    "subtests": (
        "test('a', {skip: 1}, async t => {\n  await t.test('b', st => {})\n})\n",
        ["test a 1-3", "test a > b 2-2"],
    ),
    "deno": (
        "Deno.test('a', () => {})\nDeno.test({name: 'b', fn() {}})\nDeno.test(function c() {})\n",
        ["test a 1-1", "test b 2-2", "test c 3-3"],
    ),
    "mocha": ("context('a' + 'b', () => {\n  it('c', () => {}).timeout(5)\n})\n", ["suite ab 1-3", "test ab > c 2-2"]),
    "no tests": (
        "/a/.test('a')\nschema.test('a', () => 1)\ntest.before('a', () => {})\ntest(text, pattern)\ntest()\n"
        "// it('a', () => {})\nlog(\"it('a', () => {})\")\n",
        [],
    ),
}


@pytest.mark.parametrize("suffix", [".js", ".ts"])
@pytest.mark.parametrize("case", BLOCKS)
def test_blocks_are_named_by_their_titles(case, suffix):
    source, expected = BLOCKS[case]
    symbols = outline(suffix, source).symbols
    assert [f"{each.kind} {each.name} {each.first}-{each.last}" for each in symbols] == expected


def test_a_block_begins_with_the_comment_above_it():
    symbols = outline(".js", "setUp() // not this\n// Why.\n// And how.\nit('a', () => {})\n").symbols
    assert [(each.top, each.first) for each in symbols] == [(2, 4)]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("abstract class A {\n  #p() {}\n  m(a: 1): 1\n  m(a) {}\n  abstract n(): 1\n}\n", "A A.#p A.m A.m A.n"),
        ("const a = () => 1,\n  b = 2\nexports.c = function () {}\n", "a b c"),
        ("export const api = {\n  get() {},\n} satisfies Api\n", "api api.get"),
        (
            "interface I {\n  <T extends A = {}>(a: T): [H<T>]\n\n  <\n    T extends A = {},\n    U extends A = T,\n"
            "  >(a: T): [H<T>]\n}\nclass After {\n  m = () => {}\n}\n",
            "I After After.m",
        ),
    ],
)
def test_the_common_forms_of_definition_are_symbols(source, expected):
    assert " ".join(each.name for each in outline(".ts", source).symbols) == expected


def test_a_title_is_a_target_but_defines_no_name(project, write):
    tests = "describe('parse', () => {\n  it('reads a.b: twice', () => {\n    frobnicate()\n  })\n})\n"
    write({"a.js": "function parse() {}\n", "a.test.js": tests + "/*" + padding("x", 90) + "*/\n"})

    def targets(text):
        return [(each["path"], each["first"]) for each in project("impact", target=text).data["targets"]]

    assert targets("parse") == [("a.js", 1)]
    for text in ("reads a.b: twice", "a.test.js:reads a.b: twice", "parse > reads a.b: twice", "a.test.js:3"):
        assert targets(text) == [("a.test.js", 2)]
    with pytest.raises(PayloadError):
        targets("b: twice")
    assert "@2-4\n" in project("query", "frobnicate", max_tokens=200).text


def test_a_title_that_holds_a_credential_is_not_indexed(project, write):
    token = "ghp_" + hashlib.sha256(b"made up").hexdigest()[:36]
    write({"a.test.js": f"describe('takes {token}', () => {{\n  it('b', () => {{}})\n}})\nit('c', () => {{}})\n"})
    assert [each["name"] for each in project("refactor", "a.test.js").data["targets"]] == ["c"]
