"""`oloproof runs`: lists the stored runs."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from oloproof.cli import options

if TYPE_CHECKING:
    from oloproof.gate.context import ProjectContext
    from oloproof_runner.run_record import Run


def runs(
    limit: Annotated[int, Option(min=1, max=10**9, metavar="N", help="List at most N runs.")] = 20,
    config: options.Config = options.CONFIG,
    json: options.Json = False,
) -> None:
    """List the stored runs, newest first, each with its main metric."""
    from oloproof.decisions.records import release_of
    from oloproof.gate.context import ProjectContext
    from oloproof.reports.main_metric import main_metrics
    from oloproof.reports.provenance import commit_label, provenance_json
    from oloproof.screen import Screen
    from oloproof.stdout import print_json

    context = ProjectContext(config)
    store, found = context.store, context.store.runs(limit)
    listed = [stored.run for stored in found]
    recorded = store.documents("verdict", run_ids=[run.id for run in listed])
    gates = {record["run_id"]: record for record in recorded}
    verdicts = {run_id: release_of(record) for run_id, record in gates.items()}
    metrics = main_metrics(store, found, gates, _ruled_metrics(context))
    rows = [
        {
            "run_id": run.id,
            "created_at": run.created_at.isoformat(),
            "project": run.project,
            "system": run.system.name,
            "cases": run.n_cases,
            "subset": run.subset and run.subset.model_dump(),
            "main_metric": metrics[run.id].as_json() if run.id in metrics else None,
            "status": run.status,
            "completeness": run.completeness,
            "release_action": verdicts.get(run.id, {}).get("release_action"),
            "exit_code": verdicts.get(run.id, {}).get("exit_code"),
            "signed_off": verdicts.get(run.id, {}).get("signed_off", False),
            "provenance": provenance_json(run.provenance),
        }
        for run in listed
    ]
    if json:
        print_json(rows)
    elif not rows:
        Screen().line("No runs yet. To make one: oloproof gate")
    else:
        fetched = store.fetched_ids(restored=False)
        local = (run.id for run in listed if run.id not in fetched)
        names = {run_id: f"latest~{age}" if age else "latest" for age, run_id in enumerate(local)}
        header = ["", "run", "started (UTC)", "system", "cases", "metric", "status", "", "release"]
        commits = {run.id: commit_label(run.provenance) for run in listed}
        header.append("commit" if any(commits.values()) else "")
        cells = (
            [
                names.get(run.id, "fetched"),
                run.id,
                f"{run.created_at:%Y-%m-%d %H:%M}",
                run.system.name,
                f"{run.n_cases:,}" + (f" of {run.subset.n_suite_cases:,}" if run.subset else ""),
                str(metrics.get(run.id, "")),
                run.status,
                run.completeness,
                verdicts.get(run.id, {}).get("label", _why_no_verdict(run)),
                commits[run.id],
            ]
            for run in listed
        )
        Screen().table(header, cells, indent=0)


def _ruled_metrics(context: "ProjectContext") -> list[str]:
    """Return the metrics that today's policy reads. A broken policy must not hide the runs."""
    from oloproof_runner.errors import ConfigError

    try:
        policy = context.policy(None)
    except ConfigError:
        return []
    return [rule.metric for rule in policy.rules] if policy else []


def _why_no_verdict(run: "Run") -> str:
    if run.has_selected_cases:
        return "diagnosis" if run.diagnoses else "part of the suite"
    return "no gate"
