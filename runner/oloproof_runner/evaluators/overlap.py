"""Evaluators that score the words that the output shares with a reference text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable
from itertools import pairwise
from typing import Any, Literal

from oloproof_runner.evaluators.base import CheckResult
from oloproof_runner.evaluators.case import Case
from oloproof_runner.evaluators.text_base import ScoredTextEvaluator, alternatives

# ROUGE-L keeps a bit for each pair of a distinct word and a position in the reference.
MAX_LCS_WORDS = 20_000

# Thai, Lao, Myanmar, Khmer, kana and Han put no space between words, so each character is one.
_UNSPACED = re.compile(
    "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
    "\uff66-\uff9f\U00020000-\U0003ffff])"
)
_WIDE_PUNCTUATION = re.compile("[\u3001-\u3003\u3008-\u3011\uff01-\uff0f\uff1a-\uff1f]")
# SQuAD drops every mark, which turns -5 into 5 and 1.5 into 15. Those in the group stay.
_ASCII_PUNCTUATION = re.compile(
    r"(?=[!-/:-@\[-`{-~])(?:"
    r"((?<![\w-])-(?=[$.]?\d)|(?<![\w.])\.(?=\d)|(?<=\d)(?!,\d{3}(?!\d)).(?=\d))|.)"
)
_ARTICLES = frozenset(("a", "an", "the"))
_NOT_ALPHANUMERIC = re.compile(r"[^\w\s]|_")
_ASCII_WORD = re.compile("[a-z0-9]+")


class _OverlapEvaluator(ScoredTextEvaluator):
    """Scores the output against each reference, and keeps the best."""

    def compare(self, output: Any, case: Case) -> CheckResult:
        self.require_scalar(output)
        text = self.normalized(output)
        words = self._words(text)

        def score(reference: Any) -> float:
            wanted = self.normalized(reference)
            if wanted_words := self._words(wanted):
                return self._score(words, wanted_words)
            # A reference such as "?" has no word left, and must not match an empty output.
            return float(text.lower().split() == wanted.lower().split())

        scores = [(score(one), one) for one in alternatives(self.expected(case.scenario))]
        best, reference = max(scores, key=lambda pair: pair[0])
        return self.scored(best, output, reference)

    def _words(self, text: str) -> list[str]:
        """Split a text as the metric's definition does, unless `normalize` takes its place."""
        if not self.normalize:
            text = self._standard_form(text.lower())
        return (text if text.isascii() else _UNSPACED.sub(r" \1 ", text)).split()

    def _standard_form(self, text: str) -> str:
        raise NotImplementedError

    def _score(self, words: list[str], wanted: list[str]) -> float:
        raise NotImplementedError


class TokenF1(_OverlapEvaluator):
    """Scores the F1 of the words that the output shares with the expected text, as SQuAD does."""

    type: Literal["token_f1"] = "token_f1"

    def _standard_form(self, text: str) -> str:
        text = _ASCII_PUNCTUATION.sub(lambda mark: mark[1] or "", text.replace("\u2212", "-"))
        return _WIDE_PUNCTUATION.sub(" ", text)

    def _score(self, words: list[str], wanted: list[str]) -> float:
        # A reference of articles alone, such as the choice "A", needs them.
        if not self.normalize and not _ARTICLES.issuperset(wanted):
            words = [word for word in words if word not in _ARTICLES]
            wanted = [word for word in wanted if word not in _ARTICLES]
        return 2 * _count_shared(words, wanted) / (len(words) + len(wanted))


class Rouge(_OverlapEvaluator):
    """Scores the output against the expected text with ROUGE (Lin, 2004), without stemming."""

    type: Literal["rouge"] = "rouge"
    variant: Literal["rouge1", "rouge2", "rougeL"] = "rougeL"
    """Count shared words, shared pairs of words, or the longest common subsequence."""
    measure: Literal["f1", "precision", "recall"] = "f1"

    @property
    def can_stall(self) -> bool:
        return self.variant == "rougeL" or super().can_stall

    def expected_problem(self, expected: Any) -> str | None:
        for one in alternatives(expected) if self.variant == "rougeL" else ():
            is_long = isinstance(one, str) and len(one) > MAX_LCS_WORDS
            if is_long and len(self._words(self.normalized(one))) > MAX_LCS_WORDS:
                return f"rougeL takes a reference of up to {MAX_LCS_WORDS:,} words; use rouge2"
        return super().expected_problem(expected)

    def _standard_form(self, text: str) -> str:
        if text.isascii():
            return " ".join(_ASCII_WORD.findall(text))
        return _NOT_ALPHANUMERIC.sub(_mark_or_space, text)

    def _score(self, words: list[str], wanted: list[str]) -> float:
        if words == wanted:  # Also for one word, which has no pair.
            return 1.0
        n_words, n_wanted = len(words), len(wanted)
        if self.variant == "rougeL":
            n_shared = lcs_length(words, wanted)
        elif self.variant == "rouge1":
            n_shared = _count_shared(words, wanted)
        else:
            n_shared = _count_shared(pairwise(words), pairwise(wanted))
            n_words, n_wanted = n_words - 1, n_wanted - 1
        totals = {"precision": n_words, "recall": n_wanted, "f1": (n_words + n_wanted) / 2}
        return n_shared / totals[self.measure] if n_shared else 0.0


def _mark_or_space(found: re.Match[str]) -> str:
    """Keep a combining mark, such as a vowel sign of Hindi, in its word."""
    is_mark = unicodedata.category(found[0])[0] == "M" and found[0] != "\ufe0f"
    return found[0] if is_mark else " "


def _count_shared(left: Iterable[Hashable], right: Iterable[Hashable]) -> int:
    return (Counter(left) & Counter(right)).total()


def lcs_length(words: list[str], reference: list[str]) -> int:
    """Return the length of the longest common subsequence.

    One integer holds a row of the usual table, with a zero bit wherever the length rises.
    """
    positions: dict[str, int] = {}
    for index, word in enumerate(reference):
        positions[word] = positions.get(word, 0) | 1 << index
    row = ones = (1 << len(reference)) - 1
    for word in words:
        if matched := row & positions.get(word, 0):
            row = ((row + matched) | (row - matched)) & ones
    return len(reference) - row.bit_count()
