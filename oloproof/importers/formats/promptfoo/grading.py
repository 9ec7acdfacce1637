"""Turns the grades of promptfoo's rows into metrics."""

import math
import re
from collections import defaultdict
from typing import Any

from oloproof.importers.case_ids import content_id
from oloproof.importers.formats.promptfoo.models import Assertion, Grade, Row, Test
from oloproof.importers.results import Score, Scorer

_BINARY = re.compile(
    r"i?contains(-all|-any)?|(is|contains)-(html|json|sql|xml)|is-valid-[a-z-]+|equals|regex"
    r"|starts-with|cost|latency|finish-reason|is-refusal|levenshtein|word-count"
    r"|trace-(error-spans|span-count|span-duration)"
)
_GRADED = re.compile(
    r"bleu|gleu|meteor|rouge-[lns]|tool-call-f1|skill-used|assert-set"
    r"|trajectory:(tool-[a-z-]+|step-count)"
)
_CODE = {"javascript", "python", "ruby", "webhook"}
_SCRIPT = re.compile(r"file://.*\.([cm]?[jt]s|py|rb)(:[\w.:]+)?|package:.*")
_GRADER_ERROR = re.compile(
    r"(\w+ )?API (call |response )?error|(\w+ )?Error( parsing|:)|Custom function threw error"
    r"|(Python|Ruby) code execution failed|(Webhook|Scoring function|Assertion aggregation) error"
    r"|Could not (extract JSON|perform remote grading)|[\w-]+ produced (a )?malformed response"
    r"|No output$|Invalid regex pattern|Rate limit|Unknown error fetching"
)
"""How the reason starts when nothing was graded. Only recent versions also set `graderError`."""
_PROVIDER_ERROR, _ASSERTION_FAILED = 2, 1


def call_error(row: Row) -> str | None:
    """Return why a row has no grade. `error` also holds the reason of a failed assertion."""
    if row.response and row.response.error:
        return str(row.response.error)
    if row.failure_reason == _PROVIDER_ERROR:
        return row.error or "The provider failed."
    if row.success or row.grading_result or row.failure_reason == _ASSERTION_FAILED:
        return None
    # Version 1 has no grades.
    if row.response and row.failure_reason is None and (row.error or "").startswith("Expected "):
        return None
    return row.error or "The provider gave no output."


def describe(assertion: Assertion) -> dict[str, Any]:
    """Return what an assertion checks, without a grader's settings or a webhook's address."""
    found = assertion.model_dump(exclude={"provider", "members"}, exclude_none=True)
    if _type(assertion) == "webhook":
        found["value"] = content_id(assertion.value)
    if assertion.members:
        found["assert"] = [describe(member) for member in assertion.members]
    return found


class Metrics:
    """The metrics of one system: `pass`, `score`, and each named metric."""

    def __init__(self, rows: list[Row], configured: list[Test]) -> None:
        self._named: dict[str, list[Assertion]] = defaultdict(list)
        self._from_code: set[str] = set()
        self._is_binary: dict[str, bool] = {}
        self._all = [one for row in rows for one in _assertions(row)]
        self._tests = [row.test_case for row in rows if row.test_case] or configured
        self._has_tests = any(row.test_case for row in rows)
        for row in rows:
            for name in {*(row.named_scores or ()), *_declared_names(row)}:
                mine = _of_metric(row, name)
                if not mine:
                    self._from_code.add(name)
                self._named[name] += mine or [Assertion(type="javascript")]
                is_binary = len(mine) == 1 and _is_plain(mine[0], _BINARY)
                self._is_binary[name] = self._is_binary.get(name, True) and is_binary

    @property
    def has_assertions(self) -> bool:
        return bool(self._all)

    def scorers(self) -> list[Scorer]:
        overall = [self._scorer("pass", self._all, None), self._scorer("score", self._all, None)]
        overall[0].range = None
        named = [self._scorer(_own(name), self._named[name], name) for name in sorted(self._named)]
        return overall + named

    def _scorer(self, name: str, assertions: list[Assertion], metric: str | None) -> Scorer:
        has_code = any(test.assert_scoring_function for test in self._tests)
        has_transform = any((test.options or {}).get("transform") for test in self._tests)
        is_plain = all(_is_plain(one, _BINARY, _GRADED) for one in assertions)
        is_bounded = not has_code and not any(_type(one) in _CODE for one in assertions)
        return Scorer(
            name=name,
            is_plain=bool(assertions) and is_plain and not has_code and not has_transform,
            definition=self._definition(metric),
            range=(0, 1) if is_bounded and not self._is_binary.get(metric or "") else None,
        )

    def _definition(self, metric: str | None) -> dict[str, Any]:
        """Return the rubrics, code and graders. A plain assertion is part of its case instead."""
        checks, graders = set(), set()
        for test in self._tests:
            options = test.options or {}
            for top in test.assertions or ():
                for one in top.walk():
                    is_plain = _is_plain(one, _BINARY, _GRADED)
                    if metric in (None, one.metric, top.metric) and not (
                        is_plain and self._has_tests
                    ):
                        checks.add(content_id(describe(one), options.get("rubricPrompt")))
                        graders.add(content_id(_grader(one.provider or options.get("provider"))))
        return {"assertions": content_id(sorted(checks)), "graders": content_id(sorted(graders))}

    def scores(self, row: Row) -> dict[str, Score]:
        grades = _grades(row)
        errors = [(grade, error) for grade in grades if (error := _grader_error(grade))]
        scores = self._overall(row, grades, errors)
        for name in self._named:
            scores[_own(name)] = self._named_score(row, name, grades, errors)
        return scores

    def _overall(
        self, row: Row, grades: list[Grade], errors: list[tuple[Grade, str]]
    ) -> dict[str, Score]:
        reason = str(row.grading_result.reason if row.grading_result else row.error or "")
        if self._all and reason == "No assertions":
            # promptfoo passes it, which would raise the rate of the tests that check something.
            return {"pass": Score(skipped=True), "score": Score(skipped=True)}
        error = errors[0][1] if errors else None
        is_explained = any(reason == grade.reason for grade in grades)
        if not row.success and not is_explained and _GRADER_ERROR.match(reason):
            error = reason
        if error is None:
            return {"pass": Score(value=row.success, reason=reason), "score": _number(row.score)}
        needs_all = not reason.startswith("Aggregate score") and not any(
            grade.component_results for grade in grades
        )
        failed = [one for one in grades if not one.passed and not _grader_error(one)]
        if failed and needs_all and not row.success:
            verdict = Score(value=False, reason=str(failed[0].reason))
            return {"pass": verdict, "score": Score(error=error)}
        return {"pass": Score(error=error), "score": Score(error=error)}

    def _named_score(
        self, row: Row, name: str, grades: list[Grade], errors: list[tuple[Grade, str]]
    ) -> Score:
        mine = [grade for grade in grades if grade.assertion and grade.assertion.metric == name]
        is_declared = name in _declared_names(row)
        for grade, error in errors:
            is_code = grade.assertion is not None and _type(grade.assertion) in _CODE
            # A set's grade names no assertion, and code that failed returned none of its scores.
            may_be_its = name in (row.named_scores or ()) or (is_code and name in self._from_code)
            if any(grade is one for one in mine) or (not mine and may_be_its):
                return Score(error=error)
        if name not in (row.named_scores or ()):
            return Score(skipped=not is_declared and bool(row.test_case or row.grading_result))
        value = (row.named_scores or {})[name]
        is_mean = row.grading_result and row.grading_result.named_score_weights
        if value is not None and len(mine) > 1 and not is_mean:
            value /= len(mine)  # Older versions add up a test's scores.
        score = _number(value)
        if self._is_binary[name] and score.value is not None:
            score.value = score.value == 1
        score.reason = "\n".join(str(grade.reason) for grade in mine) or None
        return score


def _own(name: str) -> str:
    return f"namedScores.{name}" if name in ("pass", "score") else name


def _type(assertion: Assertion) -> str:
    return assertion.type.removeprefix("not-")


def _is_plain(assertion: Assertion, *kinds: re.Pattern[str]) -> bool:
    runs_code = assertion.transform or _SCRIPT.fullmatch(str(assertion.value))
    return not runs_code and any(kind.fullmatch(_type(assertion)) for kind in kinds)


def _grader(provider: Any) -> Any:
    return (
        provider.get("id") or provider.get("modelName") if isinstance(provider, dict) else provider
    )


def _grades(row: Row) -> list[Grade]:
    """Return the grade of each assertion. Those inside a set are listed beside it too."""
    top = row.grading_result
    return [] if top is None else top.component_results or ([top] if top.assertion else [])


def _declared(row: Row) -> list[Assertion]:
    tops = row.test_case.assertions if row.test_case else None
    return [one for top in tops or () for one in top.walk()]


def _assertions(row: Row) -> list[Assertion]:
    return _declared(row) + [grade.assertion for grade in _grades(row) if grade.assertion]


def _declared_names(row: Row) -> set[str]:
    return {one.metric for one in _declared(row) if one.metric and "{{" not in one.metric}


def _of_metric(row: Row, name: str) -> list[Assertion]:
    named = [one for one in _declared(row) or _assertions(row) if one.metric == name]
    return [member for one in named for member in one.walk()]


def _grader_error(grade: Grade) -> str | None:
    reason = str(grade.reason or "The grader failed.")
    is_flagged = (grade.metadata or {}).get("graderError") is True
    # A judge that passed an answer may open its reason with the same words.
    may_be_error = not grade.score or (grade.assertion and grade.assertion.type.startswith("not-"))
    return reason if is_flagged or (may_be_error and _GRADER_ERROR.match(reason)) else None


def _number(value: float | None) -> Score:
    is_finite = value is not None and math.isfinite(value)
    return Score(value=value) if is_finite else Score(error="The score is not a finite number.")
