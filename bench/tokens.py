"""How far the token estimator is from o200k on real outputs: python bench/tokens.py [CASES_DIR]"""

import statistics
import sys
import tempfile
from pathlib import Path

import bpe_openai

from capsule_core import Engine

DEFAULT_CASES = Path(__file__).resolve().parents[2] / "shared/bench/outputs/dev"
ENCODING = bpe_openai.get_encoding("o200k_base")


def true_tokens(text):
    return sum(len(ENCODING.encode_ordinary(text[at : at + 50_000])) for at in range(0, len(text), 50_000))


def main():
    cases = Path(sys.argv[1]) if sys.argv[1:] else DEFAULT_CASES
    with tempfile.TemporaryDirectory() as state:
        engine = Engine(state)
        texts = {path.parent.name: path.read_bytes().decode(errors="replace") for path in cases.glob("*/output.txt")}
        errors = {name: engine.count_tokens(text) / true_tokens(text) - 1 for name, text in texts.items() if text}
    outside = {name: error for name, error in sorted(errors.items()) if abs(error) > 0.1}
    print(f"within 10%: {len(errors) - len(outside)} of {len(errors)}")
    print(f"median error: {statistics.median(map(abs, errors.values())):.1%}")
    for name, error in outside.items():
        print(f"{name}: {error:+.0%}")


if __name__ == "__main__":
    main()
