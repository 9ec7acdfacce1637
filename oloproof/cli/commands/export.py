"""`oloproof export`: writes a run, a comparison or an evaluator as a bundle."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from oloproof.cli import options

if TYPE_CHECKING:
    from oloproof.gate.context import ProjectContext


def export(
    subject: options.Subject = "latest",
    output: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Where to write. Default: under .oloproof/bundles/."),
    ] = None,
    evaluator: Annotated[
        bool, Option("--evaluator", help="Read ID as an evaluator's version or criterion.")
    ] = False,
    config: options.Config = options.CONFIG,
    policy: options.Policy = None,
    json: options.Json = False,
) -> None:
    """Write a run or a comparison, with all its content, as a bundle, and print the folder."""
    from oloproof.gate.context import ProjectContext
    from oloproof.stdout import print_json, print_text

    write = _export_evaluator if evaluator else _export_result
    document = write(ProjectContext(config), subject, output, policy)
    if json:
        print_json(document)
    else:
        print_text(document["bundle"])


def _export_result(
    context: "ProjectContext", reference: str, output: Path | None, policy: Path | None
) -> dict[str, str]:
    from oloproof.bundles.export import export
    from oloproof.decisions.records import GateRecord
    from oloproof.gate.stored_results import find_reported, result_of

    subject = find_reported(context, reference)
    result = result_of(context, subject, policy)
    run_id = result.candidate.run.id
    name = f"comparison_{subject.id[7:31]}" if isinstance(subject, GateRecord) else run_id
    folder = export(result, output or context.store.home / "bundles" / name)
    return {"bundle": str(folder), "run_id": run_id}


def _export_evaluator(
    context: "ProjectContext", reference: str, output: Path | None, policy: Path | None
) -> dict[str, str]:
    from oloproof.bundles.export import export_evaluator
    from oloproof.gate.context import import_statistics
    from oloproof.labels.validation import find_version

    import_statistics()
    labels = context.decider.labels
    version = find_version(labels, reference)
    digest = version.evaluator.version
    trust = version.trust(labels, context.policy(policy))
    default = context.store.home / "bundles" / f"evaluator_{digest.removeprefix('sha256:')}"
    folder = export_evaluator(version.evaluator, trust, labels, output or default)
    return {"bundle": str(folder), "evaluator_version": digest}
