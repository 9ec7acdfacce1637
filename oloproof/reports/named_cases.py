"""Chooses the cases that a report lists. Each is listed once, in the first part that it fits."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from oloproof.decisions.result import GateResult
from oloproof.reports.case_lines import ChosenCase, case_lines, criteria_of
from oloproof.reports.case_model import CaseGroup, CaseLine, Changes, GroupKind
from oloproof.reports.cases import Allowed, changed_cases, may_name_members
from oloproof.reports.main_cause import failed_in_scope, main_failures
from oloproof.reports.regressions import (
    evidence_text,
    group_title,
    may_show_repeats,
    suspects_by_case,
    suspects_of,
    with_withheld_suspects,
)
from oloproof.reports.wording import Wording, wording
from oloproof_gatekeeper.policy import GLOBAL
from oloproof_gatekeeper.results import Decision
from oloproof_runner.store.queries.cases import failed_positions, scenario_ids_at

# The least number of cases that a group of each kind shows.
_LEAST_SHOWN: dict[GroupKind, int] = {"confirmed": 20, "failed": 20, "unresolved": 10, "flaky": 10}


def regressed_cases(
    result: GateResult, allowed: Allowed
) -> Iterator[tuple[Changes, dict[int, int]]]:
    """Yield each changed metric's counts, and its regressed cases with their baseline positions.

    A suspect is left out, since its rule has said whether it regressed, and so is a flaky case.
    Where suspects may not be named, their metric is left out whole, as is any on which a flaky one
    got worse. Otherwise the gaps would show which they are.
    """
    suspects = suspects_by_case(result, allowed)
    unnamed = with_withheld_suspects(result, allowed)
    withheld = criteria_of(result, [one.metric for one in unnamed])
    cleared = {s.suspect.position for one in unnamed for s in suspects_of(one) if s.kind == "flaky"}
    decisions = result.verdict.decisions if result.verdict else []
    ruled = criteria_of(result, [one.metric for one in decisions if one.regressions])
    for metric, worse, improved in changed_cases(result):
        criteria = criteria_of(result, [metric])
        if criteria & withheld or any(position in cleared for position, _ in worse):
            continue
        is_ruled = criteria <= ruled
        flaky = _flaky_replicates(result, metric) if is_ruled else set()
        flaky |= _passed_a_repeat(result, criteria) if may_show_repeats(result, allowed) else set()
        regressed = {at: there for at, there in worse if at not in suspects and at not in flaky}
        n_suspects = 0 if is_ruled else sum(position in suspects for position, _ in worse)
        if regressed or n_suspects or (improved and not worse):
            yield Changes(metric, len(improved), len(regressed), [], 0, n_suspects), regressed


def _flaky_replicates(result: GateResult, metric: str) -> set[int]:
    own = (one for one in result.assessment.metrics if (one.metric, one.scope) == (metric, GLOBAL))
    return {position for one in own for position in one.flaky_cases}


def _passed_a_repeat(result: GateResult, criteria: set[str]) -> set[int]:
    """Return the cases that a repeat cleared, which holds even where no rule was decided."""
    return {
        call.position
        for call in result.request.candidate.repeats
        if call.baseline is None and all(call.values.get(name) == 1 for name in criteria)
    }


class NamedCases:
    """The lists of cases in one report, with at most about `limit` cases in each."""

    def __init__(self, result: GateResult, limit: int, allowed: Allowed) -> None:
        self._result, self._limit, self._allowed = result, limit, allowed
        self._suspects = suspects_by_case(result, allowed)
        self.listed: set[int] = set()
        """The positions of the cases that the groups and the changes hold."""
        causes = {decision.rule_id for decision in main_failures(result)}
        groups = [
            *self._suspect_groups(["confirmed"], causes),
            *self._scope_groups(),
            *self._suspect_groups(["confirmed", "broken", "unresolved", "flaky"]),
            *self._withheld_suspect_groups(),
        ]
        # The headline names the first case, so the rules that it is about come first.
        self.groups = sorted(groups, key=lambda one: not (one.leads and causes & {*one.rule_ids}))
        self.changes = list(self._changes())
        failed = failed_positions(result.candidate)
        self.n_failed = len(failed)
        others = [ChosenCase(position) for position in failed if position not in self.listed]
        self.failures = case_lines(result, others[:limit], allowed)

    def _group(
        self, kind: GroupKind, rule_ids: Sequence[str], note: str | None, chosen: list[ChosenCase]
    ) -> CaseGroup:
        self.listed.update(case.position for case in chosen)
        shown = chosen[: max(self._limit, _LEAST_SHOWN.get(kind, 0))]
        if kind == "flaky":
            positions = sorted(case.position for case in shown)
            ids = scenario_ids_at(self._result.candidate, positions)
            names = dict(zip(positions, ids, strict=True))
            lines = [CaseLine(names[case.position], ", ".join(case.metrics)) for case in shown]
        else:
            lines = case_lines(self._result, shown, self._allowed)
        lines = [
            replace(line, evidence=self._evidence(case.position))
            for case, line in zip(shown, lines, strict=True)
        ]
        title = group_title(kind, len(chosen))
        return CaseGroup(kind, rule_ids, title, note, lines, len(chosen) - len(shown))

    @property
    def _words(self) -> Wording:
        return wording(self._result.candidate.run)

    def _unnamed_group(
        self, kind: GroupKind, decision: Decision, note: str | None, n_cases: int
    ) -> CaseGroup:
        how = (
            "Which cases a slice holds is content, so none is named here. To see them, run "
            f"`oloproof inspect {self._result.candidate.run.id}`."
        )
        text = f"{note} {how}" if note else how
        return CaseGroup(kind, [decision.rule_id], group_title(kind, n_cases), text, [], 0)

    def _withheld_suspect_groups(self) -> Iterator[CaseGroup]:
        for decision in with_withheld_suspects(self._result, self._allowed):
            counts = Counter((one.kind, one.note(self._words)) for one in suspects_of(decision))
            for (kind, note), n_cases in counts.items():
                yield self._unnamed_group(kind, decision, note, n_cases)

    def _evidence(self, position: int) -> str | None:
        own = self._suspects.get(position)
        return evidence_text(own[0].suspect) if own else None

    def _suspect_groups(
        self, kinds: list[GroupKind], rule_ids: set[str] | None = None
    ) -> Iterator[CaseGroup]:
        alike = defaultdict(list)
        for position, own in self._suspects.items():
            is_wanted = rule_ids is None or own[0].decision.rule_id in rule_ids
            if is_wanted and own[0].kind in kinds and position not in self.listed:
                same = [one for one in own if one.kind == own[0].kind]
                rules = tuple(one.decision.rule_id for one in same)
                alike[own[0].kind, rules, own[0].note(self._words)].append(same)
        for (kind, rules, note), cases in alike.items():
            chosen = [
                ChosenCase(
                    own[0].suspect.position,
                    own[0].suspect.baseline_position,
                    list(dict.fromkeys(one.decision.metric for one in own)),
                )
                for own in cases
            ]
            yield self._group(kind, rules, note, chosen)

    def _scope_groups(self) -> Iterator[CaseGroup]:
        result = self._result
        decisions = [*main_failures(result), *(result.verdict.decisions if result.verdict else ())]
        for decision in {one.rule_id: one for one in decisions}.values():
            failed = failed_in_scope(decision, result)
            if failed and not may_name_members(decision.rule, result, self._allowed):
                yield self._unnamed_group("failed", decision, None, len(failed))
            elif new := [position for position in failed if position not in self.listed]:
                n_above = len(failed) - len(new)
                note = f"So did {n_above:,} of those above." if n_above else None
                chosen = [ChosenCase(position, None, [decision.metric]) for position in new]
                yield self._group("failed", [decision.rule_id], note, chosen)

    def _changes(self) -> Iterator[Changes]:
        """Yield the metrics on which any case changed, those with the most regressions first."""
        found = sorted(regressed_cases(self._result, self._allowed), key=lambda one: -len(one[1]))
        for changes, regressed in found:
            new = [position for position in regressed if position not in self.listed]
            self.listed.update(new)
            chosen = [
                ChosenCase(at, regressed[at], [one.metric for one, cases in found if at in cases])
                for at in new[: self._limit]
            ]
            lines = case_lines(self._result, chosen, self._allowed)
            yield replace(changes, regressed=lines, n_above=len(regressed) - len(new))
