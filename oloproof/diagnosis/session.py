"""Runs one diagnosis: selects the failed cases, plans the child runs and labels the cases."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from oloproof.decisions.local_decider import LocalDecider
from oloproof.diagnosis import factors
from oloproof.diagnosis.model import KIND, Diagnosis, FactorLabel, Role, diagnoses_of
from oloproof.diagnosis.request import DiagnosisRequest
from oloproof.gate.pipeline import Pipeline, PlannedRun
from oloproof.reports.headline import why_partial
from oloproof_gatekeeper.vocabulary import Completeness, Trust
from oloproof_runner.artifacts.relevance import gold_context
from oloproof_runner.cache.changes import changed_files
from oloproof_runner.config.experiment import Experiment, changed_since_error
from oloproof_runner.config.project import Project
from oloproof_runner.config.suite_config import SuiteConfig
from oloproof_runner.dataset.suite import Suite
from oloproof_runner.engine.embedded import EmbeddedRunner
from oloproof_runner.engine.interface import Listener, Reuse
from oloproof_runner.errors import ConfigError, HarnessError, Problem
from oloproof_runner.records import Execution, Judgment
from oloproof_runner.run_record import Run
from oloproof_runner.store import NoSuchRunError, StoredRun
from oloproof_runner.store.queries.judgments import case_verdicts, first_failed_replicates
from oloproof_runner.systems.intervention import Intervention
from oloproof_runner.values import jsontext

_GOLD = Intervention("gold_context")
_ANNOUNCEMENTS: dict[Role, str] = {
    "replay": "Replay: running",
    "intervention": "Gold context: running",
    "control": "Control: running",
}


class _RunIdListener(Listener):
    """Records the id of the run that started, and forwards its progress to the display."""

    def __init__(self, display: Listener) -> None:
        self._display, self.run_id = display, ""

    def started(self, run: Run) -> None:
        self.run_id = run.id
        self._display.started(run)

    def waiting(self, reason: str) -> None:
        self._display.waiting(reason)

    def judged(self, execution: Execution, judgments: list[Judgment]) -> None:
        self._display.judged(execution, judgments)


class DiagnosisSession:
    """One diagnosis. Run each pipeline from `steps`, then call `conclude` and `close`."""

    def __init__(self, request: DiagnosisRequest, runner: EmbeddedRunner) -> None:
        self._request, self._runner, self._store = request, runner, runner.store
        self._suite = Suite()
        self._traces: list[factors.PassageTrace] = []
        self._n_without_gold = 0
        self._gold_lacks_text = False
        self._children: dict[Role, StoredRun] = {}

    def close(self) -> None:
        self._suite.close()

    def steps(
        self,
        root: Path,
        config: SuiteConfig,
        display: Callable[[str], Listener] = lambda _: Listener(),
    ) -> Iterator[Pipeline]:
        """Yield each child run's pipeline. The cases come from the stored run, not `config`."""
        self._select()
        request, parent = self._request, self._request.parent
        if not self._traces or parent.run.system.kind != "rag":
            return
        if changed := changed_files(parent, root):
            raise changed_since_error(parent.run, f"{changed[0]} has")
        # The replay goes first, so that a reranker that does not load costs no call.
        plan: dict[Role, Intervention | None] = {}
        if request.intervention != _GOLD:
            plan["replay"] = request.intervention
        if "replay" in plan and (earlier := self._earlier_gold()):
            self._children["intervention"] = earlier
        else:
            plan["intervention"] = _GOLD
        if request.control:
            plan["control"] = None
        config = self._child_config(config)
        for role, intervention in plan.items():
            experiment = Experiment(parent.run, request.criterion, intervention)
            child = Project(root, config, self._suite, None, [], experiment=experiment)
            reuse = Reuse(calls=role == "replay", judgments=role != "control")
            listener = _RunIdListener(display(_ANNOUNCEMENTS[role]))
            yield Pipeline(
                self._runner, LocalDecider(self._store), PlannedRun(child, reuse, listener)
            )
            self._children[role] = made = self._store.run(listener.run_id)
            if made.run.completeness != Completeness.COMPLETE:
                why = why_partial(made.run)
                raise HarnessError(f"no diagnosis was made: {made.run.id} is partial ({why})")

    def conclude(self) -> Diagnosis:
        request, asked = self._request, self._request.intervention
        by_role = {role: self._verdicts(run) for role, run in self._children.items()}
        verdicts: list[factors.Verdicts] = [
            {role: column[position] for role, column in by_role.items()}
            for position in range(len(self._traces))
        ]
        cases = list(map(factors.label_case, self._traces, verdicts))
        counts = Counter(case.label for case in cases)
        by_gold = sum(factors.has_recovered(one, "intervention") for one in verdicts)
        by_replay = sum(factors.has_recovered(one, "replay") for one in verdicts)
        params = {"top_k": asked.top_k, "reranker": asked.reranker}
        without_gold = {"reason": "no_gold_context", "count": self._n_without_gold}
        draft = Diagnosis.model_validate(
            {
                "id": "",
                "parent_run_id": request.parent.run.id,
                "criterion": request.criterion,
                "intervention": {
                    "kind": asked.kind,
                    "params": {name: value for name, value in params.items() if value},
                },
                "control": "fresh_sample" if "control" in by_role else "none",
                "selection": {
                    "scenario_ids": [case.scenario_id for case in cases],
                    "excluded": [without_gold] if self._n_without_gold else [],
                },
                "child_runs": [
                    {"run_id": child.run.id, "role": role} for role, child in self._children.items()
                ],
                "selected": len(cases),
                "control_passed": sum(map(bool, by_role.get("control", ()))),
                "recovered": by_gold if asked == _GOLD else by_replay,
                "confirmed": sum(case.strength == "replay_confirmed" for case in cases),
                "missing": sum(None in one.values() for one in verdicts),
                "counts": {label: counts[label] for label in FactorLabel},
                "cases": cases,
                "recommendations": factors.recommend(self._traces, cases, by_gold),
                "assumptions": self._assumptions(),
            }
        )
        diagnosis = draft.model_copy(update={"id": jsontext.digest(draft.model_dump(mode="json"))})
        body = diagnosis.model_dump(mode="json")
        self._store.put(KIND, diagnosis.id, diagnosis.parent_run_id, body)
        return diagnosis

    def _select(self) -> None:
        """Select the failed cases, using the first failed replicate of each."""
        parent = self._request.parent
        failed = first_failed_replicates(parent, self._request.criterion)
        for result in parent.results(failed):
            if result.replicate != failed[result.case.position] or result.execution is None:
                continue
            if result.case.row_json is None:
                advice = "Make a run on this machine with `oloproof run`, then diagnose it."
                message = f"{parent.run.id} was stored without its content"
                raise ConfigError(Problem(message, suggestion=advice))
            scenario = result.scenario
            try:
                gold, trace = (
                    gold_context(scenario),
                    factors.trace_passages(scenario, result.execution),
                )
            except ValueError as error:
                raise ConfigError(f"case {scenario.id!r}: {error}") from error
            if gold:
                self._suite.add(scenario)
                self._traces.append(trace)
                self._gold_lacks_text |= any(passage.text is None for passage in gold)
            else:
                self._n_without_gold += 1

    def _child_config(self, config: SuiteConfig) -> SuiteConfig:
        replicates = self._request.parent.run.replicates
        return config.model_copy(update={"metrics": [], "slices": [], "replicates": replicates})

    def _earlier_gold(self) -> StoredRun | None:
        """Return the newest run of these cases with the gold context, if all have a verdict."""
        made = [
            child.run_id
            for diagnosis in diagnoses_of(self._store, self._request.parent.run.id)
            if diagnosis.criterion == self._request.criterion
            for child in diagnosis.child_runs
            if child.role == "intervention"
        ]
        try:
            earlier = self._store.run(made[-1])
        except (IndexError, NoSuchRunError):
            return None
        same = earlier.run.suite_digest == self._suite.digest
        return earlier if same and None not in self._verdicts(earlier) else None

    def _verdicts(self, child: StoredRun) -> list[bool | None]:
        return case_verdicts(child, self._request.criterion)

    def _assumptions(self) -> list[str]:
        criterion, ran = self._request.criterion, bool(self._children)
        [trust] = (e.trust for e in self._request.parent.run.evaluators if e.criterion == criterion)
        made = {
            "claim_limited_to_selected_cases": True,
            "labels_and_gold_context_correct": ran,
            "retrieval_deterministic": ran,
            "generation_deterministic": ran and not self._request.control,
            "gold_context_needs_no_text": ran and self._gold_lacks_text,
            "evaluator_verdicts_correct": trust != Trust.DETERMINISTIC,
        }
        return [assumption for assumption, applies in made.items() if applies]
