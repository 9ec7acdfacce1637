"""Redacts evidence for a validation file, which holds no digest that could confirm a guess.

A case is named by its alias. Outputs and suites are named by HMAC tokens, whose key never leaves
the store, so only the store that wrote a file can tell what they stand for.
"""

import hmac
from collections.abc import Collection, Iterable

from oloproof.labels.records import ValidationEvidence, VerdictPair

_DIGEST = "sha256:"


def redact(
    evidence: ValidationEvidence, key: str, published: Collection[str]
) -> ValidationEvidence:
    """Return redacted evidence. `published` has the row digests already in format 1 files."""
    pairs = dict.fromkeys(_redacted(pair, key, published) for pair in evidence.pairs)
    # Sorted by alias, because the draw's order is derived from the rows' digests.
    ordered = sorted(pairs, key=lambda pair: (pair.served_model, pair.suite, pair.alias))
    return evidence.model_copy(update={"pairs": ordered})


def restore(
    evidence: ValidationEvidence, own: Iterable[VerdictPair], key: str
) -> ValidationEvidence:
    """Restore the digests of the pairs that were redacted from one of `own`."""
    originals = {_tokens(pair, key): pair for pair in own}

    def restored(pair: VerdictPair) -> VerdictPair:
        verdicts = pair.model_dump(include={"served_model", "judge", "human"})
        return originals.get((pair.suite, pair.output), pair).model_copy(update=verdicts)

    return evidence.model_copy(update={"pairs": list(map(restored, evidence.pairs))})


def _redacted(pair: VerdictPair, key: str, published: Collection[str]) -> VerdictPair:
    suite, output = _tokens(pair, key)
    names = {"case": "", "alias": pair.alias or _token(pair.case, key)}
    # With no id to make an alias of, its row's digest is all that ties it to a suite.
    if not pair.alias and pair.case in published:
        names = {}
    return pair.model_copy(update={**names, "pair_key": "", "suite": suite, "output": output})


def _tokens(pair: VerdictPair, key: str) -> tuple[str, str]:
    """Return the suite's and the output's tokens. Another store's pairs have tokens already."""
    suite, output = (
        _token(name, key) if name.startswith(_DIGEST) else name
        for name in (pair.suite, pair.output)
    )
    return suite, output


def _token(digest: str, key: str) -> str:
    return hmac.digest(key.encode(), digest.encode(), "sha256").hex()[:16]
