"""`oloproof diagnose`: finds why the cases of a RAG system failed."""

from contextlib import ExitStack, closing
from typing import Annotated

from typer import Option

from oloproof.cli import options


def diagnose(
    criterion: Annotated[str, Option(metavar="NAME", help="Rerun the cases that failed this.")],
    run: options.RunReference = "latest",
    intervention: Annotated[
        str, Option(metavar="KIND", help="gold-context, top-k or reranker.")
    ] = "gold-context",
    top_k: Annotated[int | None, Option(metavar="N", help="The top_k to try.")] = None,
    reranker: Annotated[
        str | None,
        Option(metavar="MODULE:FUNCTION", help="The reranker, called with (input, passages)."),
    ] = None,
    control: Annotated[
        bool, Option(help="Also rerun the cases unchanged, as a control. On by default.")
    ] = True,
    config: options.Config = options.CONFIG,
    overrides: options.Set = None,
    python: options.Python = None,
    json: options.Json = False,
) -> None:
    """Find why a RAG system's cases failed, by rerunning them with an intervention."""
    from oloproof.diagnosis.request import read_request
    from oloproof.diagnosis.session import DiagnosisSession
    from oloproof.diagnosis.terminal import print_diagnosis
    from oloproof.gate.context import ProjectContext
    from oloproof.gate.launch import launch, progress_displays
    from oloproof.screen import Screen
    from oloproof.stdout import print_json
    from oloproof_runner.config.project import load_config
    from oloproof_runner.engine.embedded import EmbeddedRunner

    context = ProjectContext(config, python, overrides=overrides)
    request = read_request(
        context.store,
        run,
        intervention=intervention,
        criterion=criterion,
        control=control,
        top_k=top_k,
        reranker=reranker,
    )
    suite_config = load_config(config, context.settings)
    with ExitStack() as stack:
        runner = EmbeddedRunner(context.store, context.runner_context)
        session = stack.enter_context(closing(DiagnosisSession(request, runner)))
        for step in session.steps(config.absolute().parent, suite_config, progress_displays(stack)):
            launch(step, None)
        diagnosis = session.conclude()
    if json:
        print_json(diagnosis.model_dump(mode="json"))
    else:
        print_diagnosis(diagnosis, Screen())
