from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from capsule_plugins.project.index.builder import count_words
from capsule_plugins.project.index.words import words_of

PIECES = st.sampled_from([b"a", b"b", b"_", b"eight_ch", b"x" * 15, b" ", b".", b"\n", b"\xff", "é".encode()])


@given(st.lists(st.lists(PIECES, max_size=5).map(b"".join), max_size=30))
def test_counts_are_those_of_splitting_each_text(texts):
    vocabulary, *entries = count_words(texts)
    counted = sorted((vocabulary[word], row, count) for word, row, count in zip(*entries, strict=True))
    assert counted == sorted(
        (word, row, count) for row, text in enumerate(texts) for word, count in Counter(words_of(text)).items()
    )
