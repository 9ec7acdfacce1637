"""Decides an imported run on its base's terms: the base's policy, metrics and validations."""

from dataclasses import replace

from oloproof.decisions.base_terms import BaseTerms, Outcome, TermChanges
from oloproof.decisions.result import GateResult
from oloproof.gate.base_files import BaseFiles, beside
from oloproof.gate.base_outcome import decide_by, log_broken, with_outcome
from oloproof.gate.base_tree import BaseTree, open_base_tree
from oloproof.gate.context import ProjectContext
from oloproof.gate.policy_choice import PolicyChoice
from oloproof.gate.policy_diff import relaxations
from oloproof.gate.terms_diff import first_ids, validation_changes
from oloproof.importers.config import ImportConfig
from oloproof.labels.validation_files import project_evidence
from oloproof_gatekeeper.vocabulary import ReleaseAction
from oloproof_runner.config.policy import load_policy
from oloproof_runner.errors import ConfigError
from oloproof_runner.store.queries.pair_keys import pair_keys_by_id


def apply_to_imported_run(
    own: GateResult, choice: PolicyChoice, context: ProjectContext
) -> GateResult:
    """Return the result with its outcome on the base's terms, if the change edits them."""
    commit, files, known = choice.base_commit, choice.base_files, own.base_terms
    if not (commit and files and own.verdict) or "partial_run" in own.verdict.reasons:
        return own
    # `gate RUN` names no file, so it keeps what the gate of the files found.
    was_edited = bool(known and known.commit == commit and known.changes.baseline)
    terms = BaseTerms(
        outcome=Outcome.BROKEN,
        commit=commit,
        own_gate=own.id,
        changes=TermChanges(baseline=choice.edits_baseline or was_edited),
        signoff=files.signoff,
    )
    with open_base_tree(context.config.absolute().parent, commit) as tree:
        try:
            terms = _decided(terms, own, tree, files, context)
        except ConfigError as error:
            log_broken(str(error).replace(f"{tree.root}/", f"{commit[:7]}:"))
    is_unchanged = terms.outcome == Outcome.MET and terms.changes == TermChanges()
    if is_unchanged and own.base_terms is None:
        return own
    return context.decider.add_base_terms(own, terms)


def _decided(
    terms: BaseTerms, own: GateResult, tree: BaseTree, files: BaseFiles, context: ProjectContext
) -> BaseTerms:
    settings, run, ours = context.settings, own.candidate.run, own.request.policy
    assert ours and own.verdict
    tree.write({name: tree.work_tree / name for name in (files.config, files.policy) if name})
    config = ImportConfig.load(tree.path_of(files.config), settings)
    listed = (beside(files.config, one) for one in config.keys.validations)
    tree.write({name: tree.work_tree / name for name in listed})
    validations = project_evidence(tree.path_of(files.config), settings)
    policy = load_policy(tree.path_of(files.policy), settings) if files.policy else ours
    read = {rule.metric for rule in policy.rules}
    specs = {metric.id: metric.spec() for metric in config.keys.metrics if metric.id in read}
    # A new entry may take the name of a scorer that the base's rule reads.
    defined = ImportConfig.load(context.config, settings).keys.metrics
    is_redefined = any(one.id in read and one.id not in specs for one in defined)
    edited = {
        "metrics": is_redefined or any(spec not in run.metrics for spec in specs.values()),
        # Under another name it finds no stored baseline, which would show the cases it lacks.
        "project": config.keys.project != run.project and own.baseline is None,
        "min_slice_support": config.keys.min_slice_support != run.min_slice_support,
    }
    of_metrics = (one.series for one in run.metrics if one.id in read)
    changes = _suite_changes(own, read.union(*of_metrics)).model_copy(
        update={
            "validations": validation_changes(context.decider.validations, validations),
            "settings": [key for key, is_edited in edited.items() if is_edited],
            "baseline": terms.changes.baseline,
            "policy": policy != ours,
            "relaxations": relaxations(ours, policy, []),
        }
    )
    terms = terms.model_copy(update={"changes": changes})
    if changes == TermChanges():
        return terms.model_copy(update={"outcome": Outcome.MET})
    theirs = decide_by(replace(context.decider, validations=validations), own, policy)
    terms = with_outcome(terms, context.decider, own, theirs)
    if terms.outcome == Outcome.MET and changes.changes_measurement:
        # The results cannot be measured again on the base's terms, so nothing shows them met.
        passed = [
            d.rule_id for d in own.verdict.decisions if d.release_action != ReleaseAction.BLOCK
        ]
        return terms.model_copy(update={"outcome": Outcome.NOT_MET, "rule_ids": passed})
    return terms


def _suite_changes(own: GateResult, gated: set[str]) -> TermChanges:
    """Compare the cases and the gated scorers with the baseline's, which stand for the base's."""
    if own.baseline is None:
        return TermChanges()
    ours, theirs = pair_keys_by_id(own.candidate), pair_keys_by_id(own.baseline)
    versions = {one.version for one in own.candidate.run.evaluators}
    scorers = (one for one in own.baseline.run.evaluators if one.criterion in gated)
    return TermChanges(
        removed_cases=first_ids(sorted(theirs.keys() - ours)),
        edited_cases=first_ids(sorted(n for n, key in theirs.items() if ours.get(n, key) != key)),
        evaluators=[one.criterion for one in scorers if one.version not in versions],
    )
