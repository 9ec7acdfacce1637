"""`diagnose` and `adiagnose`. The system and the reranker run in this process."""

import os
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import Any

from oloproof.diagnosis.model import Diagnosis
from oloproof.diagnosis.request import read_request
from oloproof.diagnosis.session import DiagnosisSession
from oloproof.sdk.arguments import Arguments, System
from oloproof_runner.engine.embedded import EmbeddedRunner
from oloproof_runner.errors import ConfigError
from oloproof_runner.hosts.calling_thread import run_blocking

Reranker = Callable[[Any, list[Any]], Any]
# A project needs a dataset, and this one's cases come from the stored run.
_NO_CASES = [{"input": None}]


async def adiagnose(
    run_id: str,
    *,
    system: System,
    evaluators: Iterable[Any],
    criterion: str,
    intervention: str = "gold-context",
    control: bool = True,
    top_k: int | None = None,
    reranker: Reranker | None = None,
    store: str | os.PathLike[str] | None = None,
) -> Diagnosis:
    """Run the cases that failed a criterion again under an intervention, to find the causes.

    The system and the criterion's evaluator must be those that made the run.
    """
    if reranker is not None and not callable(reranker):
        raise ConfigError("a reranker is a function of (input, passages)")
    arguments = Arguments({"store": store})
    request = read_request(
        arguments.store,
        run_id,
        intervention=intervention,
        criterion=criterion,
        control=control,
        top_k=top_k,
        reranker=None if reranker is None else arguments.reference(reranker),
    )
    project = arguments.project(system, _NO_CASES, evaluators, None)
    project.suite.close()
    with closing(
        DiagnosisSession(request, EmbeddedRunner(arguments.store, arguments.context))
    ) as session:
        for step in session.steps(project.root, project.config):
            await step.run()
        return session.conclude()


def diagnose(
    run_id: str,
    *,
    system: System,
    evaluators: Iterable[Any],
    criterion: str,
    intervention: str = "gold-context",
    control: bool = True,
    top_k: int | None = None,
    reranker: Reranker | None = None,
    store: str | os.PathLike[str] | None = None,
) -> Diagnosis:
    """The synchronous form of `adiagnose`."""
    return run_blocking(
        adiagnose(
            run_id,
            system=system,
            evaluators=evaluators,
            criterion=criterion,
            intervention=intervention,
            control=control,
            top_k=top_k,
            reranker=reranker,
            store=store,
        )
    )
