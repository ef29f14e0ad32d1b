import statistics
from pathlib import Path

import bpe_openai
from hypothesis import given
from hypothesis import strategies as st

from capsule_core._internal.tokens import estimate

RECORDINGS = Path(__file__).parents[1] / "plugins/profiles/recordings"


def test_the_estimate_is_close_to_o200k_on_real_outputs():
    encoding = bpe_openai.get_encoding("o200k_base")
    texts = [path.read_text("utf-8") for path in RECORDINGS.glob("*.txt")]
    errors = [abs(estimate(text) / len(encoding.encode_ordinary(text)) - 1) for text in texts]
    assert statistics.median(errors) <= 0.05
    assert max(errors) <= 0.2


@given(st.text(st.characters() | st.sampled_from(" \t\r\n\x1c\x85\ud800/7")))
def test_only_empty_text_costs_nothing(text):
    assert bool(estimate(text)) == bool(text)
