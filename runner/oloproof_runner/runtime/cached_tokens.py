"""Finds the input tokens that a provider read from its prompt cache, or wrote to it."""

from typing import Any, NamedTuple

from oloproof_runner.values.dotted_paths import pick

# Anthropic's and Bedrock's count of input tokens leaves these out. Every other count has them.
_READS_APART = ("cache_read_input_tokens", "cacheReadInputTokens")
_WRITES_APART = ("cache_creation_input_tokens", "cacheWriteInputTokens")
_READS = (
    "prompt_tokens_details.cached_tokens",
    "input_tokens_details.cached_tokens",
    "prompt_cache_hit_tokens",
    "cachedContentTokenCount",
)
_WRITES = ("prompt_tokens_details.cache_write_tokens", "input_tokens_details.cache_write_tokens")
_KEYS = {path.partition(".")[0] for path in (*_READS_APART, *_WRITES_APART, *_READS, *_WRITES)}


class CachedTokens(NamedTuple):
    reads: int = 0
    writes: int = 0
    uncounted: int = 0
    """How many of these the count of input tokens leaves out."""

    def plus(self, other: "CachedTokens") -> "CachedTokens":
        return CachedTokens(*map(sum, zip(self, other, strict=True)))


NONE_CACHED = CachedTokens()


def cached_tokens(usage: Any) -> CachedTokens:
    """Read the object in which a reply gives its count of input tokens."""
    if not isinstance(usage, dict) or _KEYS.isdisjoint(usage):
        return NONE_CACHED
    reads, writes = _count(usage, _READS_APART), _count(usage, _WRITES_APART)
    # A gateway may pass on Anthropic's keys beside OpenAI's count.
    uncounted = 0 if "prompt_tokens" in usage else reads + writes
    return CachedTokens(reads or _count(usage, _READS), writes or _count(usage, _WRITES), uncounted)


def _count(usage: dict[str, Any], paths: tuple[str, ...]) -> int:
    found = (pick(usage, path) for path in paths)
    return next((count for count in found if type(count) is int and 0 < count < 2**53), 0)
