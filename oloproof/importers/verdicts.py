"""Tells passes and fails from other numbers, where a source writes both as numbers."""

from oloproof.importers.results import Results, Score


def infer_verdicts(results: Results) -> None:
    """Make verdicts of the scores of each scorer that has no range and gave only 0 and 1."""
    by_name: dict[str, list[Score]] = {one.name: [] for one in results.scorers if not one.range}
    for sample in results.samples:
        for name, score in sample.scores.items():
            if score.value is not None and name in by_name:
                by_name[name].append(score)
    for scores in by_name.values():
        kind = bool if all(score.value in (0, 1) for score in scores) else float
        for score in scores:
            score.value = kind(score.value or 0)
