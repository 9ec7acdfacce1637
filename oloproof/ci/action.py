"""The Action's gate step: runs the gate, then writes the reports and the step's outputs."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from oloproof.ci import comment_body
from oloproof.ci.base_commit import base_in_checkout
from oloproof.ci.changed_paths import first_change
from oloproof.ci.comment_body import Ending
from oloproof.ci.gate_command import gate_arguments, gate_secrets
from oloproof.ci.github_job import GitHubJob, annotate
from oloproof.ci.inputs import ActionInstance, Inputs, read_inputs
from oloproof.ci.job_checkout import require_checkout
from oloproof.ci.processes import OLOPROOF, start_process
from oloproof.ci.services import services, with_reads
from oloproof.ci.withheld_secrets import (
    WithheldSecrets,
    empty_keys,
    needed_secrets,
    possible_cause,
    used_secrets,
)
from oloproof.decisions.result import GateResult
from oloproof.gate.context import ProjectContext
from oloproof.gate.result_files import checkout_time, require_results_of_commit
from oloproof.reports.builder import ci_report
from oloproof.reports.errors import report_error
from oloproof.reports.markdown_text import code as code_span
from oloproof.reports.model import Report
from oloproof.reports.terminal import print_report
from oloproof.screen import Screen
from oloproof_gatekeeper.vocabulary import ExitCode, ReleaseAction
from oloproof_runner.errors import ConfigError, HarnessError, Problem
from oloproof_runner.settings import read_settings

_FILES = {"summary": "summary.md", "junit": "junit.xml", "html": "report.html", "json": "gate.json"}


@dataclass(frozen=True)
class _NotGated:
    """A step that did its job without a verdict."""

    title: str
    text: str
    unchanged: bool = False


_UNCHANGED = _NotGated(
    "Unchanged",
    "This change touches neither the project's files nor `paths`, so nothing was run.",
    unchanged=True,
)
_SHARD = _NotGated("Shard pushed", "A shard decides nothing. The job that merges the shards does.")


def gate_step(action: ActionInstance, job: GitHubJob) -> int:
    files = {kind: action.folder / name for kind, name in _FILES.items()}
    ending: Ending | _NotGated
    try:
        ending = _run(read_inputs(), job, files)
    except (Exception, KeyboardInterrupt) as error:
        ending = ExitCode(report_error(error, as_json=False))
    if not isinstance(ending, Report):
        # A gate that died after writing its reports may have left passing ones.
        for path in files.values():
            path.unlink(missing_ok=True)
    if isinstance(ending, _NotGated):
        return _finish_without_gate(ending, action, job, files["summary"])
    summary = comment_body.summary(ending, job, action.key(job))
    files["summary"].write_text(summary, "utf-8")
    job.add_summary(summary)
    action.comment_file.write_text(comment_body.body(ending, job, action.key(job)), "utf-8")
    report = ending if isinstance(ending, Report) else None
    code = ending if isinstance(ending, ExitCode) else ending.exit_code
    job.set_outputs(
        {
            "exit-code": int(code),
            "release-action": (report and report.action) or ReleaseAction.BLOCK,
            "signed-off": json.dumps(bool(report and report.signoff.signed_off)),
            "run-id": report.run.id if report else "",
            **{f"{kind}-path": path if path.exists() else "" for kind, path in files.items()},
        }
    )
    if isinstance(ending, WithheldSecrets):
        annotate("error", f"Exit {code:d}. No verdict. {ending.cause()} {ending.next_step()}")
    else:
        _log(report, code, job)
    return code


def _finish_without_gate(
    ending: _NotGated, action: ActionInstance, job: GitHubJob, summary_file: Path
) -> int:
    subject = " · ".join(map(code_span, filter(None, [job.event.head_sha[:7], action.key(job)])))
    markdown = f"## {ending.title}\n\n{ending.text}\n\n<sub>{subject}</sub>\n"
    summary_file.write_text(markdown, "utf-8")
    job.add_summary(markdown)
    if ending.unchanged:
        action.comment_file.write_text(markdown, "utf-8")
        action.unchanged_file.touch()
    job.set_outputs(
        {
            "exit-code": 0,
            "release-action": ReleaseAction.ALLOW if ending.unchanged else ReleaseAction.BLOCK,
            "unchanged": json.dumps(ending.unchanged),
            "summary-path": summary_file,
        }
    )
    Screen().line(f"{ending.title}. {ending.text}")
    return 0


def _log(report: Report | None, code: ExitCode, job: GitHubJob) -> None:
    if report:
        print_report(report, Screen())
        if report.relaxations:
            annotate(
                "warning", f"This policy relaxes the base policy: {'; '.join(report.relaxations)}"
            )
    if code or (report and report.action == ReleaseAction.WARN):
        headline = report.headline if report else "Nothing was decided."
        annotate("error" if code else "warning", f"Exit {code:d}. {headline}")
    if hint := possible_cause(job, code):
        annotate("notice", hint)


def _run(inputs: Inputs, job: GitHubJob, files: dict[str, Path]) -> Ending | _NotGated:
    project = job.workspace.resolve() / inputs.working_directory
    if not project.is_dir():
        raise ConfigError(Problem(f"no folder {project}", key="the input working-directory"))
    os.chdir(project)
    require_checkout(project, job)
    if _is_unchanged(inputs, job, project):
        return _UNCHANGED
    if withheld := needed_secrets(inputs, job):
        return withheld
    if inputs.from_:
        require_results_of_commit(inputs.result_files, project, checkout_time(project))
    if inputs.push and not inputs.cloud and empty_keys(job):
        # A later job that has the keys would resume from answers that were given without them.
        annotate("warning", "Nothing is pushed, since a secret is empty in this job.")
        inputs = inputs.model_copy(update={"push": None})
    arguments = gate_arguments(inputs, job, project)
    if inputs.shard:
        code, _ = _execute([*arguments, "--json"], inputs, job)
        if code in (0, ExitCode.REFUSED, ExitCode.INCOMPLETE):
            return ExitCode(code) if code else _SHARD
        raise HarnessError(f"the shard ended with code {code}")
    reports = ["--json", f"--junit={files['junit']}", f"--html={files['html']}"]
    code, printed = _execute([*arguments, *reports], inputs, job)
    result = _recorded_result(code, printed, inputs, files["json"])
    if isinstance(result, ExitCode):
        return result
    runs = (with_reads(one, inputs) for one in (result.candidate, result.baseline) if one)
    return used_secrets(() if inputs.cloud else runs, code, job) or ci_report(result)


def _is_unchanged(inputs: Inputs, job: GitHubJob, project: Path) -> bool:
    """Whether `paths` spares this change. A push is always gated, to publish its baseline."""
    if inputs.paths is None or not job.event.is_a_change:
        return False
    others = [
        inputs.policy_file,
        *inputs.baseline_files,
        *([Path(inputs.baseline_config)] if inputs.baseline_config else []),
    ]
    try:
        base = base_in_checkout(project, job)
        config, imports = project / inputs.config, bool(inputs.from_)
        changed = first_change(config, others, inputs.paths, base, read_settings(), imports)
    except ConfigError as error:
        annotate("warning", f"The change is gated, since `paths` could not be applied: {error}")
        return False
    return changed is None


def _execute(arguments: Sequence[str], inputs: Inputs, job: GitHubJob) -> tuple[int, str]:
    """Run the command beside its services. Return its exit code and the first line it printed."""
    event = {"GITHUB_EVENT_PATH": str(job.event_path)} if job.event_path else {}
    with (
        services(inputs, job) as environment,
        gate_secrets(inputs) as secrets,
        start_process([*OLOPROOF, *arguments], environment | secrets | event) as process,
    ):
        return process.wait(), process.next_line(timeout_s=10)


def _recorded_result(
    code: int, printed: str, inputs: Inputs, json_file: Path
) -> GateResult | ExitCode:
    """Return the gate's result, or its exit code if it made no run."""
    if code == ExitCode.REFUSED:
        return ExitCode.REFUSED
    document = {}
    with suppress(ValueError):
        document = json.loads(printed)
    decider = ProjectContext(inputs.config).decider
    run_id, key = document.get("run_id"), document.get("gate_key")
    # A resumed run has the gates of earlier jobs too.
    record = run_id and (
        decider.records.with_key(run_id, key or "") or decider.records.own_gate(run_id)
    )
    result = decider.as_recorded(record) if record else None
    if result is None or result.exit_code != code:
        if code == ExitCode.INCOMPLETE:
            return ExitCode.INCOMPLETE
        raise HarnessError(f"the gate ended with code {code} and left no verdict")
    json_file.write_text(f"{json.dumps(document)}\n", "utf-8")
    return result
