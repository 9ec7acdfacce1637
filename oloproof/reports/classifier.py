"""The confusion matrix, calibration and threshold sweep of a classifier's run."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

from oloproof.reports.model import Grid
from oloproof_runner.config.suite_config import PredictiveReport
from oloproof_runner.egress import Egress
from oloproof_runner.run_record import Run
from oloproof_runner.store import StoredRun
from oloproof_runner.values import jsontext
from oloproof_runner.values.dotted_paths import ABSENT, pick
from oloproof_runner.values.equality import coerce_cells, same_value
from oloproof_runner.values.excerpts import truncate

_MAX_CLASSES = 20
_BY_LABEL = ("predictive_correct", "predictive_precision", "predictive_recall")
_BY_SCORE = ("predictive_brier", "predictive_log_loss", "predictive_ranking")
Pairs = Counter[tuple[str, str]]


def _settings(run: Run) -> PredictiveReport | None:
    """Return the `predictive:` section, or else derive it from the predictive evaluators."""
    if run.predictive:
        return PredictiveReport.model_validate(run.predictive)
    found: dict[str, Any] = {}
    for one in run.evaluators:
        if one.type in _BY_LABEL + _BY_SCORE and one.options:
            found["label_field" if one.type in _BY_LABEL else "score_field"] = one.options["field"]
            found["expected_field"] = one.options["expected_field"]
            if one.type != "predictive_correct":
                found["positive"] = one.options["positive"]
    return PredictiveReport(**found) if found else None


def classifier_grids(stored: StoredRun, allowed: Collection[Egress]) -> Iterator[Grid]:
    """Yield tables that describe the answered calls. They have no interval and decide nothing."""
    settings = _settings(stored.run)
    if settings is None:
        return
    pairs: Pairs = Counter()
    scored: list[tuple[float, bool]] = []
    for result in stored.results():
        scenario, output = result.scenario, result.output
        truth = pick(scenario.expected, settings.expected_field)
        if truth in (ABSENT, None, ""):
            continue
        label, score = pick(output, settings.label_field), pick(output, settings.score_field)
        if label not in (ABSENT, None):
            pairs[
                _class(coerce_cells(truth, label) if scenario.from_csv else truth), _class(label)
            ] += 1
        if type(score) in (int, float) and 0 <= score <= 1:
            truth = coerce_cells(truth, settings.positive) if scenario.from_csv else truth
            scored.append((score, same_value(truth, settings.positive)))
    # Class names are content: they are outputs and expected values.
    if pairs:
        named = {Egress.RAW_INPUTS, Egress.RAW_OUTPUTS} <= set(allowed)
        yield from _confusion(pairs if named else _numbered(pairs), settings.average)
    if any(positive for _, positive in scored):
        yield _calibration(scored, settings.calibration_bins)
        if settings.thresholds:
            yield _sweep(scored, settings.thresholds)


def _numbered(pairs: Pairs) -> Pairs:
    classes = sorted({name for pair in pairs for name in pair})
    width = len(str(len(classes)))
    names = {name: f"class {number:0{width}}" for number, name in enumerate(classes, 1)}
    return Counter({(names[truth], names[label]): n for (truth, label), n in pairs.items()})


def _class(label: Any) -> str:
    whole = isinstance(label, float) and label.is_integer()
    return jsontext.readable(int(label) if whole else label)


def _share(part: float, whole: float) -> str:
    return f"{part / whole:.1%}" if whole else "none"


def _confusion(pairs: Pairs, average: str | None) -> Iterator[Grid]:
    actual: Counter[str] = Counter()
    predicted: Counter[str] = Counter()
    for (truth, label), count in pairs.items():
        actual[truth] += count
        predicted[label] += count
    classes = sorted(actual | predicted)
    if len(classes) <= _MAX_CLASSES:
        rows = [
            [
                truncate(truth, 40),
                *(f"{pairs[truth, c]:,}" for c in classes),
                _share(pairs[truth, truth], actual[truth]),
            ]
            for truth in classes
        ]
        rows.append(["precision", *(_share(pairs[c, c], predicted[c]) for c in classes), ""])
        header = ["", *(truncate(name, 40) for name in classes), "recall"]
        yield Grid("Confusion matrix (rows: expected, columns: predicted)", header, rows)
    if average == "micro":
        both = _share(sum(pairs[c, c] for c in classes), pairs.total())
        yield Grid("Micro average", ["precision", "recall"], [[both, both]])
    elif average == "macro":
        means = [
            _share(sum(pairs[c, c] / n for c, n in side.items()), len(side))
            for side in (predicted, actual)
        ]
        yield Grid("Macro average", ["precision", "recall"], [means])


def _calibration(scored: list[tuple[float, bool]], n_bins: int) -> Grid:
    bins: dict[int, list[tuple[float, bool]]] = {}
    for score, positive in scored:
        # Rounded, since 0.29 * 100 is just under 29.
        bins.setdefault(min(int(round(score * n_bins, 9)), n_bins - 1), []).append(
            (score, positive)
        )
    rows, gap = [], 0.0
    for index, members in sorted(bins.items()):
        predicted, positives = (sum(column) for column in zip(*members, strict=True))
        gap += abs(predicted - positives)
        span = f"{index / n_bins:.3g} to {(index + 1) / n_bins:.3g}"
        size = len(members)
        rows.append([span, f"{size:,}", _share(predicted, size), _share(positives, size)])
    title = f"Calibration (expected calibration error {gap / len(scored):.3f})"
    return Grid(title, ["score", "cases", "mean score", "positive"], rows)


def _sweep(scored: list[tuple[float, bool]], thresholds: list[float]) -> Grid:
    n_positive = sum(positive for _, positive in scored)
    rows = []
    for threshold in thresholds:
        flagged = [positive for score, positive in scored if score >= threshold]
        hits = sum(flagged)
        shares = _share(hits, len(flagged)), _share(hits, n_positive)
        rows.append([f"{threshold:g}", f"{len(flagged):,}", *shares])
    return Grid(
        "Precision and recall by threshold", ["threshold", "flagged", "precision", "recall"], rows
    )
