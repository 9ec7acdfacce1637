"""Chooses the cases that `review` shows in the terminal."""

from collections.abc import Iterator

from oloproof.labels.advice import labels_wanted
from oloproof.labels.label_store import LabelStore
from oloproof.labels.selection import LabelSelection, OutputSelector
from oloproof.labels.validation import EvaluatorVersion
from oloproof.labels.view import LabellerView
from oloproof_gatekeeper.policy import ReleasePolicy

_MIN_SAMPLE, _MAX_SAMPLE = 20, 100


def default_selection(
    labels: LabelStore, judge: EvaluatorVersion, policy: ReleasePolicy | None
) -> LabelSelection:
    """Return a random sample of the size that the judge needs, within what one sitting allows."""
    wanted = labels_wanted(labels, judge, policy)
    return LabelSelection(sample=min(max(wanted, _MIN_SAMPLE), _MAX_SAMPLE))


def cases_to_review(selector: OutputSelector, selection: LabelSelection) -> Iterator[LabellerView]:
    if not selection.is_random:
        yield from selector.show(selector.pick(selection))
        return
    # Drawn one at a time, so that quitting skips only the case on the screen.
    for _ in range(selection.sample or 0):
        if not (drawn := selector.pick(LabelSelection(sample=1))):
            return
        yield from selector.show(selector.to_label(drawn, selection))
