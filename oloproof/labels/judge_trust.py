"""What people's labels say of a run's judges. Every place that decides a run gets it here."""

from collections.abc import Callable, Collection, Mapping

from oloproof.labels.coverage import SuiteCases
from oloproof.labels.judge_status import JudgeStatus
from oloproof_gatekeeper.base_model import Model
from oloproof_gatekeeper.observations import JudgeCounts, Observations
from oloproof_gatekeeper.vocabulary import Trust
from oloproof_runner.records import EvaluatorRecord, Run

Labels = dict[int, bool | None]


class JudgeTrust(Model):
    """The fields of a `Series` that come from labels."""

    trust: Trust
    labels: Labels = {}
    judge_counts: JudgeCounts = JudgeCounts()


def assemble(
    run: Run,
    observed: Observations,
    cases: SuiteCases,
    *,
    standing: Callable[[EvaluatorRecord], JudgeStatus],
    sample: Callable[[EvaluatorRecord], Labels],
) -> dict[str, JudgeTrust]:
    """`standing` gives all of a judge's labels, and `sample` those drawn from this run."""
    found = {}
    for one in run.evaluators:
        if one.trust != Trust.DETERMINISTIC:
            served = observed.series[one.criterion].served_models
            trust, counts = trust_on(cases, standing(one), served)
            found[one.criterion] = JudgeTrust(trust=trust, labels=sample(one), judge_counts=counts)
    return found


def trust_on(
    cases: SuiteCases, standing: JudgeStatus, served_models: Collection[str]
) -> tuple[Trust, JudgeCounts]:
    """Any label can count against a judge. Only those that speak for the suite count for it."""
    trust = standing.trust(served_models)
    if trust != Trust.VALIDATED:
        return trust, JudgeCounts()
    here = standing.on(cases)
    if here.trust(served_models) != Trust.VALIDATED:
        return Trust.NOT_VALIDATED_ON_SUITE, JudgeCounts()
    return trust, here.counts(served_models)


def with_trust(observed: Observations, judges: Mapping[str, JudgeTrust]) -> Observations:
    trusted = {
        criterion: observed.series[criterion].model_copy(update=dict(one))
        for criterion, one in judges.items()
    }
    return observed.model_copy(update={"series": observed.series | trusted})
