"""Decides what each imported scorer becomes: a rate or a mean, its range, and its trust."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from oloproof.importers.reading import SCORES_FORMAT, Source
from oloproof.importers.results import Scorer
from oloproof.importers.values import as_json, finite
from oloproof_gatekeeper.observations import MetricKind, MetricSpec
from oloproof_gatekeeper.vocabulary import Trust
from oloproof_runner.errors import ConfigError, Problem, did_you_mean
from oloproof_runner.run_record import IMPORTED, IMPORTED_CHECK, EvaluatorRecord
from oloproof_runner.values import jsontext

Range = tuple[float, float]


@dataclass(frozen=True)
class Declarations:
    """What the user says of the scorers, by their names."""

    deterministic: Sequence[str] = ()
    ranges: Mapping[str, Range] = field(default_factory=dict)
    pass_at: Mapping[str, float] = field(default_factory=dict)
    default_range: Range | None = None
    """For each scorer of numbers that has no range."""

    @classmethod
    def parse(
        cls, deterministic: Sequence[str], ranges: Sequence[str], pass_at: Sequence[str]
    ) -> Self:
        """Read the values of `--deterministic`, `--score-range` and `--pass-at`."""
        bounds = _numbers_by_name(ranges, "--score-range", "quality=1,5")
        marks = _numbers_by_name(pass_at, "--pass-at", "quality=4")
        return cls(
            deterministic,
            {name: checked_range(*pair, "--score-range") for name, pair in _pairs(bounds)},
            {name: numbers[0] for name, numbers in marks.items()},
        )

    def check(self, names: Sequence[str]) -> None:
        given: dict[str, Iterable[str]] = {
            "--deterministic": self.deterministic,
            "--score-range": self.ranges,
            "--pass-at": self.pass_at,
        }
        if problems := [
            Problem(f"no scorer is named {name!r}", key=key, suggestion=did_you_mean(name, names))
            for key, declared in given.items()
            for name in declared
            if name not in names
        ]:
            raise ConfigError(*problems)


def _pairs(numbers: dict[str, list[float]]) -> Iterator[tuple[str, Range]]:
    return ((name, (low, high)) for name, (low, high) in numbers.items())


def _numbers_by_name(values: Sequence[str], option: str, example: str) -> dict[str, list[float]]:
    found: dict[str, list[float]] = {}
    for value in values:
        name, _, text = value.rpartition("=")
        try:
            numbers = [float(one) for one in text.split(",")]
        except ValueError:
            numbers = []
        fits = len(numbers) == example.count(",") + 1 and all(map(math.isfinite, numbers))
        if not (name and fits):
            advice = f"Write it like {option} {example}."
            raise ConfigError(Problem(f"cannot read {value!r}", key=option, suggestion=advice))
        if found.setdefault(name, numbers) != numbers:
            raise ConfigError(Problem(f"{name!r} is given twice", key=option))
    return found


def checked_range(low: float, high: float, option: str) -> Range:
    if not (low < high and math.isfinite(high - low)):
        raise ConfigError(Problem("give the lowest score, then a higher one", key=option))
    return low, high


@dataclass(frozen=True)
class Criterion:
    scorer: Scorer
    record: EvaluatorRecord
    spec: MetricSpec
    range: Range | None
    pass_at: float | None
    """The lowest score that passes. None for a mean."""
    remark: str | None
    """What a report says of how the scores are read."""

    @property
    def name(self) -> str:
        return self.record.criterion

    def value(self, score: bool | float | None) -> bool | float | None:
        """Return a pass or a fail for a rate, a number for a mean, and None for no result."""
        if (number := finite(score)) is None or self.pass_at is None:
            return number
        return score if isinstance(score, bool) else number >= self.pass_at


def criteria_of(source: Source, sides: Sequence[Source], declared: Declarations) -> list[Criterion]:
    """Return the source's criteria. The scores of all `sides` decide each kind, so they agree."""
    found = [_criterion(source, scorer, sides, declared) for scorer in source.results.scorers]
    for one in found:
        if not one.name.strip() or one.name.startswith("measured:"):
            raise source.error(f"{one.name!r} cannot name a metric", advice="Rename the scorer.")
    if len({one.name for one in found}) < len(found):
        raise source.error("two scorers have the same name", advice="Rename one of them.")
    return found


def _criterion(
    source: Source, scorer: Scorer, sides: Sequence[Source], declared: Declarations
) -> Criterion:
    name, remark = scorer.name, None
    values = [
        score.value
        for side in sides
        for sample in side.results.samples
        if (score := sample.scores.get(name)) and finite(score.value) is not None
    ]
    numbers = {one for one in values if not isinstance(one, bool)}
    # A tool may give the range only where it wrote a number between a pass and a fail.
    peers = (one for side in sides for one in side.results.scorers if one.name == name)
    known = scorer.range or next((one.range for one in peers if one.range), None)
    bounds = declared.ranges.get(name) or known or declared.default_range
    pass_at = mark = declared.pass_at.get(name)
    if mark is not None:
        remark = f"{name} passes at a score of {mark:g} or more, by --pass-at."
    elif not (numbers or name in declared.ranges) and (values or not known):
        pass_at = 1
    elif bounds is None and source.format.name == SCORES_FORMAT and numbers <= {0, 1}:
        pass_at = 1
        remark = (
            f"{name} holds only 0 and 1, which are read as a fail and a pass. If it can take other "
            "values, declare them with --score-range."
        )
    elif bounds is None:
        remark = (
            f"{name} has no known range, and so no interval. Give one with --score-range "
            f"{name}=LOW,HIGH, or make it a pass rate with --pass-at {name}=SCORE."
        )
    elif bounds != known:
        remark = f"{name} was declared to lie between {bounds[0]:g} and {bounds[1]:g}."
    options = {"format": source.format.name, "definition": as_json(scorer.definition)}
    options |= {} if mark is None else {"pass_at": mark}
    is_exact = scorer.is_plain or name in declared.deterministic
    criterion = jsontext.storable(name)
    record = EvaluatorRecord(
        criterion=criterion,
        type=IMPORTED_CHECK if scorer.is_plain else IMPORTED,
        version=jsontext.digest([name, options]),
        trust=Trust.DETERMINISTIC if is_exact else Trust.UNVALIDATED,
        options=options,
    )
    spec = MetricSpec(id=criterion, kind=MetricKind.RATE, series=[criterion])
    if pass_at is None:
        spec = MetricSpec(id=criterion, kind=MetricKind.MEAN, series=[criterion], range=bounds)
    return Criterion(scorer, record, spec, bounds, pass_at, remark and jsontext.storable(remark))
