"""The warning for a suite that holds one input under several ids."""

from oloproof_gatekeeper.text import plural
from oloproof_runner.store.queries.inputs import InputCounts


def repeated_inputs_note(counts: InputCounts) -> str | None:
    if counts.n_independent == counts.n_distinct:
        return None
    return (
        f"The {counts.n_cases:,} cases have only {plural(counts.n_distinct, 'distinct input')}. "
        "An interval counts each case as new evidence, so it is too narrow. To call an input "
        "several times, list it once and set `replicates`."
    )
