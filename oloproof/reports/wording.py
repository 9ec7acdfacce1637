"""The parts of a report that differ between a system that can be called and imported results."""

from dataclasses import dataclass

from oloproof_runner.run_record import Run

_LIVE_BASELINE = "`--baseline-ref` or `--baseline-config`"
_CANNOT_CALL = "Imported results cannot be called again"


@dataclass(frozen=True, kw_only=True)
class Wording:
    gate: str
    """The command that decides every rule."""
    gate_again: str
    """It follows "then"."""
    show_case: str
    new_baseline: str
    """How to make a baseline. It follows "with"."""
    needs_baseline_calls: str
    needs_calls: str
    regressions_rule: str
    """What such a rule would do with the cases that regressed."""
    unredacted_baseline: str
    repeat_input: str


LIVE = Wording(
    gate="`oloproof gate`",
    gate_again="run `oloproof gate` again",
    show_case="`oloproof run --case ID`",
    new_baseline=_LIVE_BASELINE,
    needs_baseline_calls=f"Give the gate a baseline that it can call: {_LIVE_BASELINE}.",
    needs_calls=f"Run `oloproof gate` where it can call both systems, with {_LIVE_BASELINE}.",
    regressions_rule="call them again and confirm them",
    unredacted_baseline="--baseline-ref",
    repeat_input="list it once and set `replicates`",
)
IMPORTED = Wording(
    gate="`oloproof gate --from`",
    gate_again="run the tool again and gate its new file",
    show_case="`oloproof import` on the file, then `oloproof inspect latest --case ID`",
    new_baseline="the tool, then `--baseline-from FILE`",
    needs_baseline_calls=f"{_CANNOT_CALL}.",
    needs_calls=f"{_CANNOT_CALL}: fix it, sign it off, or set `confirm: false` on the rule if the "
    "system is deterministic.",
    regressions_rule="count them",
    unredacted_baseline="--baseline-from",
    repeat_input="use the tool's own epochs or repeats",
)


def wording(run: Run) -> Wording:
    return IMPORTED if run.imported else LIVE
