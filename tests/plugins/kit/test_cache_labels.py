import pytest

from capsule_core.logs import Request
from capsule_plugins.kit.cache_labels import cache_label

WARM = Request(1000, 60_000, cached_tokens=58_000)


@pytest.mark.parametrize(
    ("request_", "previous", "compacted", "label"),
    [
        (Request(1010, 12_000), WARM, True, "post-compaction-cache-miss"),
        (Request(1010, 30_000), WARM, False, "request-input-shrank"),
        (Request(1010, 61_000, 2_000), WARM, False, "mid-loop-cache-dropout"),
        (Request(9000, 61_000, 2_000), WARM, False, "large-uncached-request"),
        (Request(1010, 61_000), None, False, "large-uncached-request"),
        (Request(1010, 61_000, 59_000), WARM, False, None),
        (Request(1010, 12_000, 11_000), WARM, True, None),
        (Request(1010, 9_000), None, False, None),
    ],
)
def test_only_a_request_that_mostly_missed_the_cache_is_labelled(request_, previous, compacted, label):
    assert cache_label(request_, previous, compacted=compacted) == label
