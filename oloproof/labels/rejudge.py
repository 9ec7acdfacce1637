"""Before a validation, gets a judge's verdicts on the outputs sampled for its earlier versions."""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from oloproof.labels import carryover
from oloproof.labels.label_store import LabelStore
from oloproof.labels.validation import EvaluatorVersion, versions
from oloproof_gatekeeper.text import plural
from oloproof_gatekeeper.vocabulary import Trust
from oloproof_runner.config.project import Project, load_config, load_project
from oloproof_runner.engine.setup import RunnerContext, RunSetup, set_up
from oloproof_runner.errors import ConfigError, HarnessError
from oloproof_runner.guest.files import digest_of
from oloproof_runner.records import Judgment, JudgmentStatus
from oloproof_runner.runtime.budget import BudgetSpentError
from oloproof_runner.settings import Settings


@dataclass(frozen=True)
class Rejudger:
    label_store: LabelStore
    config: Path
    settings: Settings
    runner_context: Callable[[], RunnerContext]
    """Called only if the judge must be asked, since it needs the project's interpreter."""
    print_progress: Callable[[str], None]

    def rejudge(self, judge: EvaluatorVersion, *, as_edited: bool) -> EvaluatorVersion:
        """Collect the missing verdicts, and return the version that gave them.

        With `as_edited`, that is the version in the project's files, even if no run has used it.
        """
        labels = self.label_store
        if not labels.draws_on(judge.task, judge.evaluator.version):
            return judge
        matches = self._matches_config(judge)
        is_edited = as_edited and matches is False
        if not is_edited:
            self._reuse_stored_verdicts(judge)
        if is_edited or (matches and carryover.pending_cases(labels, judge)):
            project = load_project(self.config, None, self.settings, environ=None)
            with closing(project.suite):
                judge = asyncio.run(self._rejudge_as_configured(project, judge, as_edited))
        left = {
            pair.output for draw in carryover.pending(labels, judge) for pair in draw.slots.values()
        }
        if left:
            outputs = plural(len(left), "output")
            self.print_progress(f"Sampled earlier, but not judged by this version: {outputs}.")
        return judge

    def _matches_config(self, judge: EvaluatorVersion) -> bool | None:
        """Whether the config still defines this version, or None if it has no such judge.

        This imports none of the project's code.
        """
        try:
            config = load_config(self.config, self.settings)
        except ConfigError:
            return None
        stored = judge.evaluator
        current = next((e for e in config.evaluators if e.criterion == stored.criterion), None)
        if current is None or config.project != judge.task.project:
            return None
        # A run records a Python evaluator's options together with those of its decorator.
        options = current.model_dump(mode="json", exclude_unset=current.type == "python")
        root = self.config.parent
        return all(stored.options.get(key) == value for key, value in options.items()) and all(
            digest_of(root / path) == digest for path, digest in stored.files.items()
        )

    def _reuse_stored_verdicts(self, judge: EvaluatorVersion) -> None:
        verdicts = carryover.stored_verdicts(self.label_store, judge)
        if verdicts and (n_kept := carryover.store_verdicts(self.label_store, judge, verdicts)):
            self.print_progress(
                f"Reused its stored verdicts on {plural(n_kept, 'sampled output')}."
            )

    async def _rejudge_as_configured(
        self, project: Project, judge: EvaluatorVersion, as_edited: bool
    ) -> EvaluatorVersion:
        async with set_up(project, self.runner_context()) as setup:
            name = judge.evaluator.criterion
            current = next(e for e in setup.describe_run().evaluators if e.criterion == name)
            if current.version != judge.evaluator.version:
                if not as_edited:
                    return judge
                specs = setup.project.config.metric_specs()
                rates = {spec.id for spec in specs if spec.kind.is_rate}
                if current.trust == Trust.DETERMINISTIC or name not in rates:
                    raise ConfigError(f"{name} is no longer a pass/fail judge")
                known = {(v.task, v.evaluator.version): v for v in versions(self.label_store)}
                used = known.get((judge.task, current.version))
                judge = used or replace(judge, evaluator=current)
            self._reuse_stored_verdicts(judge)
            await self._call_judge(setup, judge)
        return judge

    async def _call_judge(self, setup: RunSetup, judge: EvaluatorVersion) -> None:
        if not (cases := carryover.pending_cases(self.label_store, judge)):
            return
        name, judgments = judge.evaluator.criterion, dict[str, Judgment]()
        self.print_progress(f"Asking {name} about {plural(len(cases), 'sampled output')}.")
        try:
            await carryover.judge_cases(setup, name, cases, judgments)
        except BudgetSpentError as error:
            hint = "Run it again: its verdicts so far are kept."
            raise HarnessError(f"{error}\n    {hint}") from error
        finally:
            verdicts = {
                digest: (one.passed, one.served_model or "")
                for digest, one in judgments.items()
                if one.passed is not None
                and judge.evaluator.counts_for_validation(one.served_model)
            }
            carryover.store_verdicts(self.label_store, judge, verdicts)
        errors = Counter(j.reason for j in judgments.values() if j.status == JudgmentStatus.ERROR)
        causes = ", ".join(f"{reason} ({n:,})" for reason, n in errors.most_common())
        if errors and not self.label_store.pairs(judge.evaluator.version):
            raise HarnessError(f"{name} gave no verdict, so it was not measured: {causes}")
        if errors:
            self.print_progress(f"No verdict; the next validation will retry: {causes}.")
