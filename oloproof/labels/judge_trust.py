"""Works out the trust in a run's judges, for the local store and the workspace alike."""

from collections.abc import Callable, Collection, Mapping

from oloproof.labels.coverage import SuiteCases
from oloproof.labels.judge_status import JudgeStatus
from oloproof_gatekeeper.base_model import Model
from oloproof_gatekeeper.observations import JudgeCounts, Observations
from oloproof_gatekeeper.vocabulary import Trust
from oloproof_runner.run_record import EvaluatorRecord, Run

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
    status: Callable[[EvaluatorRecord], JudgeStatus],
    sample: Callable[[EvaluatorRecord], Labels],
) -> dict[str, JudgeTrust]:
    """Return the trust in each of a run's judges, by criterion.

    `status` covers all of a judge's labels, and `sample` gives those sampled from this run.
    """
    found = {}
    for one in run.evaluators:
        if one.trust != Trust.DETERMINISTIC:
            served = observed.series[one.criterion].served_models
            trust, counts = trust_on(one, cases, status(one), served)
            # Labels correct an estimate only if they were drawn from all of the run's verdicts.
            labels = {} if one.mixed else sample(one)
            found[one.criterion] = JudgeTrust(trust=trust, labels=labels, judge_counts=counts)
    return found


def trust_on(
    judge: EvaluatorRecord, cases: SuiteCases, status: JudgeStatus, served_models: Collection[str]
) -> tuple[Trust, JudgeCounts]:
    """Return a judge's trust and counts on a suite.

    Any label can count against the judge, but only those that cover the suite count in its favour.
    """
    trust = status.trust(served_models)
    if trust != Trust.VALIDATED:
        return trust, JudgeCounts()
    on_suite = status.on(cases.judged_by(judge))
    if on_suite.trust(served_models) != Trust.VALIDATED:
        return Trust.NOT_VALIDATED_ON_SUITE, JudgeCounts()
    return trust, on_suite.counts(served_models).model_copy(update={"mixed": judge.mixed})


def with_trust(observed: Observations, judges: Mapping[str, JudgeTrust]) -> Observations:
    trusted = {
        criterion: observed.series[criterion].model_copy(update=dict(one))
        for criterion, one in judges.items()
    }
    return observed.model_copy(update={"series": observed.series | trusted})
