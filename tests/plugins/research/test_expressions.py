import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsule_plugins.research.errors import CheckError
from capsule_plugins.research.plan.expressions import Expression

RESULTS = {"x": 0.5, "n": 3, "xs": [1, 2, 3], "flags": [True, False], "o": {"k": "v", "_p": 1}, "none": None, "e": []}


@pytest.mark.parametrize(
    "source",
    [
        "abs(results.x - 1) < 0.6",
        "0 < results['x'] <= 0.5 != 1",
        "results.xs[-1] == results.xs[results.n - 1] == max(results.xs) == max(1, 3)",
        "results.o.k in ('v', 'w') and 'k' in results.o and 7 not in results.xs",
        "results.o['_p'] == 1 and 'x' in results",
        "round(results.x * 3.333, 1) == 1.7 and 7 // 2 % 2 == 1 and 2 ** -1 == results.x",
        "any(results.flags) and not all(results.flags) and sum(results.flags) == 1",
        "len(results.xs + [4]) == 4 and results.xs == [1, 2, 3] and len(results.e) == 0",
        "results.none == None and results.x != None and {'a': results.n}['a'] == 3",
        "  results.x > 0\n and results.n > 0  # as a person wraps it",
    ],
)
def test_the_language_holds_what_is_true(source):
    assert Expression(source).holds(RESULTS) is True


@pytest.mark.parametrize(
    "source",
    [
        "__import__('os').getcwd()",
        "results.__class__",
        "results.o.keys()",
        "[x for x in results.xs]",
        "(lambda: 1)()",
        "f'{results.x}'",
        "results.xs[0:1]",
        "results.x is None",
        "results.n << 99999999",
        "(y := 1)",
        "true",
        "max(results.xs, key=abs)",
        "max(*results.xs)",
        "{**results.o}",
        "len(results)",
        "results.x >",
        "results.x\0",
        "b'x'",
        "-" * 1500 + "1",
        "(" * 900 + ")" * 900,
        "1+" * 2000 + "1",
    ],
    ids=lambda source: repr(source[:30]),
)
def test_anything_else_is_refused_before_it_is_evaluated(source):
    with pytest.raises(CheckError):
        Expression(source)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("9 ** 9 ** 9 ** 9 > results.x", "too large"),
        ("(2 ** 4000) * (2 ** 4000) > results.x", "too large"),
        ("1e308 * 10 > results.x", "too large"),
        ("1e999 > results.x", "too large"),
        ("len('a' * 10 ** 12) > results.x", "expected a number"),
        ("len(results.xs * 10 ** 12) > 0", "expected a number"),
        ("'%999999999999d' % results.n == ''", "expected a number"),
        ("round(results.n, -10 ** 12) == 0", "round does not take"),
        ("(-results.x) ** 0.5 > 0", "no real root"),
        ("1 / (results.n - 3) > 0", "division by zero"),
        ("results.none > 0", "got null"),
        ("results.none != 0", "compares null with number"),
        ("results.o.k != 0", "compares string with number"),
        ("results.flags[0] == 1", "compares boolean with number"),
        ("results.n", "expected true or false"),
        ("results.x > 0 or results.missing > 0", 'results has no key "missing"'),
        ("results.xs[3] > 0", "results.xs has no item 3"),
        ("results.o.k[0] == 'v'", "has no item 0"),
        ("1 not in results.e", "empty input"),
        ("sum(results.e) < 1", "empty input"),
        ("all(results.xs)", "expected true or false"),
    ],
)
def test_what_python_would_let_through_or_choke_on_is_an_error(source, words):
    with pytest.raises(CheckError, match=words):
        Expression(source).holds(RESULTS)


@pytest.mark.parametrize("source", ["1 < 2", "results.x > 0 or True", "results.x == results.x", "not False"])
def test_a_condition_that_cannot_go_both_ways_is_found(source):
    assert Expression(source).constant_part()
    assert Expression("results.x > 0 or results.n > 0").constant_part() is None


def _formulas(leaves, signs):
    return st.recursive(leaves, lambda inner: st.builds("({} {} {})".format, inner, st.sampled_from(signs), inner))


NUMBERS = _formulas(st.sampled_from(["results['x']", "results['n']", "2", "-1.5", "abs(-4)"]), ["+", "-", "*"])


@given(NUMBERS, st.sampled_from(["<", "<=", ">", ">=", "==", "!="]), NUMBERS)
def test_arithmetic_agrees_with_python(left, sign, right):
    source = f"{left} {sign} {right}"
    assert Expression(source).holds(RESULTS) == eval(source, {"results": RESULTS})


ATOMS = st.sampled_from([*(f"results.{key}" for key in RESULTS), "0", "1e300", "'s'", "None", "True", "[]", "{1: 2}"])
CALLS = st.builds("{}({})".format, st.sampled_from(["abs", "all", "len", "max", "round", "sum", "not ", "-"]), ATOMS)
ITEMS = st.builds("{}[{}]".format, ATOMS, ATOMS)


@given(_formulas(ATOMS | CALLS | ITEMS, ["+", "*", "/", "%", "**", "<", "==", "in", "and", ","]) | st.text())
def test_any_expression_gives_a_boolean_or_a_check_error(source):
    with contextlib.suppress(CheckError):
        assert isinstance(Expression(source).holds(RESULTS), bool)


def test_pythons_own_warnings_are_not_passed_on(recwarn):
    assert Expression("results.x > 1and results.x < 3").holds({"x": 2})
    assert not recwarn.list
