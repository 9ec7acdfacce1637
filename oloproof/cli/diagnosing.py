"""`diagnose`."""

from typing import Annotated

from typer import Option, Typer

from oloproof.cli import options


def diagnose(
    criterion: Annotated[str, Option(metavar="NAME", help="Take the cases that failed this.")],
    run: options.RunReference = "latest",
    intervention: Annotated[
        str, Option(metavar="KIND", help="gold-context, top-k or reranker.")
    ] = "gold-context",
    top_k: Annotated[int | None, Option(metavar="N", help="The top_k to try.")] = None,
    reranker: Annotated[
        str | None, Option(metavar="MODULE:FUNCTION", help="A function of (input, passages).")
    ] = None,
    control: Annotated[
        bool, Option(help="Whether to run the cases unchanged too. By default they are.")
    ] = True,
    config: options.Config = options.CONFIG,
    python: options.Python = None,
    json: options.Json = False,
) -> None:
    """Run the failed cases of a RAG system again under an intervention, and name the factors."""
    from contextlib import ExitStack, closing

    from oloproof.cli.context import CommandContext
    from oloproof.cli.launching import launch, progress_displays
    from oloproof.diagnosis.request import read_request
    from oloproof.diagnosis.session import DiagnosisSession
    from oloproof.diagnosis.terminal import print_diagnosis
    from oloproof.screen import Screen
    from oloproof.stdout import print_json
    from oloproof_runner.config.project import load_config
    from oloproof_runner.engine.embedded import EmbeddedRunner

    context = CommandContext(config, python)
    request = read_request(
        context.store,
        run,
        intervention=intervention,
        criterion=criterion,
        control=control,
        top_k=top_k,
        reranker=reranker,
    )
    today = load_config(config, context.settings)
    with ExitStack() as stack:
        runner = EmbeddedRunner(context.store, context.bench)
        inquiry = stack.enter_context(closing(DiagnosisSession(request, runner)))
        for step in inquiry.steps(config.absolute().parent, today, progress_displays(stack)):
            launch(step, None)
        diagnosis = inquiry.conclude()
    if json:
        print_json(diagnosis.model_dump(mode="json"))
    else:
        print_diagnosis(diagnosis, Screen())


def register(app: Typer) -> None:
    app.command()(diagnose)
