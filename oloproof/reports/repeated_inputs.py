"""The warning for a suite that holds one input under several ids."""

from oloproof.reports.wording import LIVE, Wording
from oloproof_gatekeeper.text import plural
from oloproof_runner.store.queries.inputs import InputCounts


def repeated_inputs_note(counts: InputCounts, words: Wording = LIVE) -> str | None:
    if counts.n_independent == counts.n_distinct:
        return None
    return (
        f"The {counts.n_cases:,} cases have only {plural(counts.n_distinct, 'distinct input')}. "
        "An interval counts each case as new evidence, so it is too narrow. To call an input "
        f"several times, {words.repeat_input}."
    )
