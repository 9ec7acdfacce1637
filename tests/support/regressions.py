"""Plays the gate's loop against the gatekeeper, with scripted answers for the repeats."""

from oloproof_gatekeeper.gate import assess
from oloproof_gatekeeper.observations import RepeatedCall
from oloproof_gatekeeper.policy import RegressionsRule, ReleasePolicy
from oloproof_gatekeeper.results import AssessmentRequest
from oloproof_gatekeeper.rules.regressions.schedule import next_calls

ERROR = "error"


def nothing_broke(id="nothing-broke", metric="m", **fields):
    return RegressionsRule(id=id, metric=metric, **fields)


def always(result):
    return lambda position, n: result


FAILS, PASSES = always(0), always(1)


def in_turn(*results):
    """Each case gives these results, and the last one from then on."""
    return lambda position, n: results[min(n, len(results) - 1)]


class Gate:
    """`ours` and `theirs` give the nth repeat of a case: 1, 0, None, ERROR, or one a criterion.

    A side that is None cannot be called.
    """

    def __init__(self, run, baseline, *rules, ours=FAILS, theirs=PASSES, request=None, **options):
        policy = ReleasePolicy(rules=list(rules) or [nothing_broke()], **options)
        answers = {"candidate": ours, "baseline": theirs}
        self.request = AssessmentRequest(
            candidate=run,
            baseline=baseline,
            policy=policy,
            rules="all",
            uncallable=[side for side, answer in answers.items() if answer is None],
            **request or {},
        )
        self.calls, self.rounds, repeats = {"candidate": [], "baseline": []}, [], []
        while True:
            self.verdict = assess(self.request).verdict
            wanted = next_calls(self.verdict.decisions)
            asked = [("candidate", position) for position in wanted.candidate]
            asked += [("baseline", pair.position) for pair in wanted.baseline]
            if not asked:
                break
            self.rounds.append(wanted)
            for side, position in asked:
                result = answers[side](position, self.calls[side].count(position))
                self.calls[side].append(position)
                repeats.append(_repeat(side, position, result))
            so_far = run.model_copy(update={"repeats": [*run.repeats, *repeats]})
            self.request = self.request.model_copy(update={"candidate": so_far})
        self.decision = self.verdict.decisions[0]
        self.found = self.decision.regressions

    @property
    def n_calls(self):
        return len(self.calls["candidate"]), len(self.calls["baseline"])

    @property
    def suspects(self):
        return [(one.position, one.reason) for one in self.found.suspects]


def _repeat(side, position, result):
    values = result if isinstance(result, dict) else {"s": None if result == ERROR else result}
    baseline = "base" if side == "baseline" else None
    return RepeatedCall(
        position=position, baseline=baseline, errored=result == ERROR, values=values
    )
