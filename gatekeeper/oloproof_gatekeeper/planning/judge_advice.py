"""Advice on the labels that would decide a rule left undecided by a judge's misses."""

from collections.abc import Callable

from oloproof_gatekeeper.intervals.judge_misses import Accuracy
from oloproof_gatekeeper.judges.limits import MOST_LABELS, JudgeLimits
from oloproof_gatekeeper.results import Advice
from oloproof_gatekeeper.sample_size import fewest
from oloproof_gatekeeper.text import plural

EXPORT = "oloproof labels export RUN --criterion NAME --sample N"
VALIDATE = "oloproof evaluators validate NAME --by PERSON"
_THEN = f"then run {VALIDATE}."
_FIND_FAILURES = (
    "A good system has few, so also run a weaker one, such as a smaller model or an older prompt. "
    f"Label a random sample of that run ({EXPORT}), {_THEN}"
)


def record(judges: JudgeLimits) -> str:
    counts = judges.weakest
    if not counts.n_bad:
        return "No labelled output is a failure, so nothing shows that the judge catches one."
    return (
        f"The judge caught {counts.n_bad_caught:,} of {plural(counts.n_bad, 'labelled failure')}."
    )


def for_more_labels(judges: JudgeLimits, suffices: Callable[[Accuracy], bool]) -> Advice | None:
    """Return None if no number of labels suffices, with the judge as good as it has been."""
    each = " for each judge" if len(judges.counts) > 1 else ""
    if more := judges.more_failures(suffices):
        wanted = plural(more, "more failure")
        line = f"{record(judges)} Label about {wanted}{each}. {_FIND_FAILURES}"
        return Advice(need="labels", line=line, more_labels=more)
    if more := fewest(lambda n: suffices(judges.accuracy(more_good=n)), 1, MOST_LABELS):
        counts = judges.weakest
        line = (
            f"The judge passed {counts.n_good_passed:,} of "
            f"{plural(counts.n_good, 'labelled good output')}. Label about {more:,} more{each} "
            f"in a random sample ({EXPORT}), {_THEN}"
        )
        return Advice(need="labels", line=line, more_labels=more)
    if more := fewest(lambda n: suffices(judges.accuracy(n, n)), 1, MOST_LABELS):
        line = (
            f"{record(judges)} Label about {plural(more, 'more good output')} and as many "
            f"failures{each}. {_FIND_FAILURES}"
        )
        return Advice(need="labels", line=line, more_labels=2 * more)
    return None


def for_a_better_judge(judges: JudgeLimits) -> Advice:
    counts = judges.weakest
    line = (
        f"{record(judges)} It passed {counts.n_good_passed:,} of "
        f"{plural(counts.n_good, 'labelled good output')}. At that accuracy no number of cases or "
        f"labels is likely to decide the rule: improve the rubric or the model, {_THEN}"
    )
    return Advice(need="labels", line=line)
