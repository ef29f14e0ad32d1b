"""A benchmark's output passes whole."""

import pytest

PASSING = "".join(f"tests/test_shop.py::test_price_{n} PASSED [{n:3}%]\n" for n in range(100))


@pytest.mark.parametrize(
    "command", ["hyperfine job", "cargo +nightly bench", "npm run bench:fast", "go test -bench=. ./..."]
)
def test_a_benchmark_is_a_request_for_the_original(engine, command):
    view = engine.reduce(PASSING, command=command)
    assert (view.text, view.receipt.profile) == (PASSING, "raw")


@pytest.mark.parametrize("command", ["npm install benchmark", "make -C bench", "cargo test bench"])
def test_the_mere_word_is_not(engine, command):
    assert engine.reduce(PASSING, command=command).shortened
