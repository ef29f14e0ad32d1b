"""Name the patterns of cache misses in a host's counters."""

from typing import Literal

from capsule_core.logs import Request

CacheLabel = Literal[
    "post-compaction-cache-miss", "request-input-shrank", "mid-loop-cache-dropout", "large-uncached-request"
]
_NOTABLE_UNCACHED_TOKENS = 4_096
_LARGE_UNCACHED_TOKENS = 20_000
# Providers keep a cached prefix for at least this long, so a miss after a longer pause is no dropout.
_CACHE_LIFE_SECONDS = 300


def cache_label(request: Request, previous: Request | None, *, compacted: bool = False) -> CacheLabel | None:
    """Name the pattern in a request that mostly missed the cache. *compacted* is about the time since *previous*.

    A label is a correlation of counters and times. It proves no cause, and is never a saving.
    """
    uncached = request.input_tokens - request.cached_tokens
    if uncached < _NOTABLE_UNCACHED_TOKENS or uncached <= request.cached_tokens:
        return None
    if compacted:
        return "post-compaction-cache-miss"
    if previous:
        if request.input_tokens < 0.9 * previous.input_tokens:
            return "request-input-shrank"
        if request.cached_tokens < previous.cached_tokens / 2 and request.time - previous.time < _CACHE_LIFE_SECONDS:
            return "mid-loop-cache-dropout"
    return "large-uncached-request" if uncached >= _LARGE_UNCACHED_TOKENS else None
