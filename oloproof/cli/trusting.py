"""What `labels` and `evaluators` do, once their options are read."""

import os
import shlex
from collections import Counter
from itertools import chain, count
from pathlib import Path

from oloproof.cli.context import Context, import_statistics
from oloproof.cli.output import print_json
from oloproof.reports.figures import plural
from oloproof.reports.screen import Screen
from oloproof.trust import files, sheets
from oloproof.trust.importing import holds_no_work, is_jsonl, read_labels
from oloproof.trust.ledger import Ledger
from oloproof.trust.pooling import Standing, first_verdicts, model_names, weigh
from oloproof.trust.recording import Receipt, labeller, record
from oloproof.trust.records import Act, Evidence
from oloproof.trust.selecting import Picker, Selection
from oloproof.trust.validating import Version, find_judge, submit, versions
from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_gatekeeper.vocabulary import Trust
from oloproof_runner import jsontext
from oloproof_runner.config.project import load_policy
from oloproof_runner.errors import ConfigError, Problem

_SHORT_ID = len("sha256:") + 12


def act_of(by: str, reason: str | None) -> Act:
    return Act(by=labeller(by), reason=reason and jsontext.storable(reason))


def export_labels(
    context: Context, run: str, criterion: str, selection: Selection, out: Path | None
) -> None:
    picker = Picker(Ledger(context.store), context.store.run(run), criterion)
    names = map(Path, chain(["labels.csv"], (f"labels-{n}.csv" for n in count(2))))
    out = out or next(name for name in names if not os.path.lexists(name))
    replaces = holds_no_work(out, context.store, context.settings)
    try:
        # Opened before the draw, which cannot be taken back.
        file = out.open("r+b" if replaces else "xb")
    except OSError as error:
        advice = "Name a new file with --out. An export is replaced once its labels are imported."
        problem = Problem(f"cannot write it: {error.strerror}", str(out), suggestion=advice)
        raise ConfigError(problem) from error
    try:
        with file:
            rows = list(sheets.rows_for(picker, selection))
            file.write(sheets.as_jsonl(rows) if is_jsonl(out) else sheets.as_csv(rows))
            file.truncate()
    except BaseException:
        if not replaces:
            out.unlink()
        raise
    screen = Screen()
    screen.line(f"Wrote {plural(len(rows), 'case')} to {out}.")
    if not selection.is_random:
        screen.line("They were chosen, not drawn at random, so they do not measure the judge.")
    elif len(rows) < (selection.sample or 0):
        screen.line("Every other case with a verdict has a label already.")
    if selection.is_random and rows:
        screen.line("Label them all: a case that is drawn and skipped counts against the judge.")
    if rows:
        command = f"oloproof labels import {shlex.quote(str(out))} --by NAME"
        screen.line(f"Write pass or fail under `passed`, then run: {command}")


def import_labels(context: Context, path: Path, by: str | None) -> None:
    found = read_labels(path, context.store, context.settings, by and labeller(by))
    receipt = record(Ledger(context.store), found.opinions)
    screen = Screen()
    print_receipt(receipt, screen)
    if found.n_blank:
        screen.line(f"Skipped, with no label: {plural(found.n_blank, 'row')}", indent=2)
    if receipt.undrawn:
        screen.line(
            "To measure a judge with labels you already have, draw a sample with "
            "`oloproof labels export --sample N` and import them again: those on drawn cases count."
        )
    judges = {o.evaluator.criterion for o in found.opinions if o.evaluator.trust != "DETERMINISTIC"}
    for name in sorted(judges) if receipt.measuring else ():
        screen.line(f"Next: oloproof evaluators validate {shlex.quote(name)} --by NAME")


def print_receipt(receipt: Receipt, screen: Screen) -> None:
    stored = receipt.measuring + receipt.second_opinions + receipt.chosen
    screen.line(f"Stored {plural(stored, 'label')}.")
    for number, meaning in (
        (receipt.measuring, "On cases drawn at random, which measure the judge"),
        (receipt.second_opinions, "On outputs whose first label stands"),
        (receipt.chosen, "On chosen cases, which measure nothing"),
        (receipt.repeated, "Stored before"),
    ):
        if number:
            screen.line(f"{meaning}: {number:,}", indent=2)


def list_evaluators(
    context: Context, criterion: str | None, policy: Path | None, as_json: bool
) -> None:
    ledger, bars = _ledger(context, None), _policy(context, policy)
    found = [one for one in versions(ledger) if criterion in (None, one.evaluator.criterion)]
    if criterion is not None and not found:
        raise ConfigError(f"no stored run has an evaluator {criterion!r}")
    rows = [
        (
            one.evaluator.criterion,
            one.evaluator.type,
            one.trust(ledger, bars),
            one.evaluator.version,
        )
        for one in found
    ]
    header = ("criterion", "kind", "status", "version")
    if as_json:
        print_json([dict(zip(header, row, strict=True)) for row in rows])
    elif rows:
        Screen().table(header, [(*row[:3], row[3][:_SHORT_ID]) for row in rows], indent=0)
    else:
        Screen().line("No evaluator has been run yet. `oloproof run` runs them.")


def validate_judge(
    context: Context, reference: str, act: Act, policy: Path | None, out: Path | None
) -> None:
    ledger, bars = _ledger(context, out), _policy(context, policy)
    judge = find_judge(ledger, reference)
    held = _to_be_replaced(context, judge, out)
    evidence, standing = submit(ledger, judge.evaluator, act, bars)
    screen, name = Screen(), judge.evaluator.criterion
    print_standing(standing, screen)
    if lacks := shortfall(judge, standing, bars):
        exports = (
            f"    oloproof labels export {run} --criterion {shlex.quote(name)} --sample {size}"
            for run, size in _runs_to_label(ledger, judge, bars).items()
        )
        # Otherwise CI would go on trusting the file, against the labels that are known here.
        if out and held and held.evaluator_version == evidence.evaluator_version:
            files.write_evidence(
                out, ledger.redacted(evidence), standing.trust(judge.served_models())
            )
            _say_written(context, out, screen)
        raise ConfigError("\n".join([f"{name} is not validated.", lacks, *exports]))
    screen.line((f"{name} is VALIDATED", "bold green"), f" ({_short(judge)}).")
    if out is None:
        screen.line("That holds in this store. For CI, add --out FILE and commit the file.")
    else:
        files.write_evidence(out, ledger.redacted(evidence), Trust.VALIDATED)
        _say_written(context, out, screen)


def retire_judge(context: Context, reference: str, act: Act, out: Path | None) -> None:
    ledger, screen = _ledger(context, out), Screen()
    judge = find_judge(ledger, reference)
    _to_be_replaced(context, judge, out)
    evidence, _ = submit(ledger, judge.evaluator, act, None, retire=True)
    screen.line(f"{judge.evaluator.criterion} is RETIRED ({_short(judge)}).")
    if out is None:
        screen.line("That holds in this store. For CI, add --out with its validation file.")
    else:
        files.write_evidence(out, ledger.redacted(evidence), Trust.RETIRED)
        _say_written(context, out, screen)


def shortfall(judge: Version, standing: Standing, bars: ReleasePolicy | None) -> str | None:
    """Say what keeps the judge from deciding its newest run, if anything does."""
    from oloproof_gatekeeper.validation import validate

    served = judge.served_models()
    if standing.trust(served) == Trust.VALIDATED:
        return None
    lines = []
    for model in served or list(standing.measured) or [""]:
        if model not in standing.validated_models:
            found = standing.measured.get(model) or validate([], bars)
            lines.append(f"{model}: {found.line}" if model else found.line)
    return "\n".join(lines)


def labels_wanted(ledger: Ledger, judge: Version, bars: ReleasePolicy | None) -> int:
    """Estimate the further labels that would validate the models behind the judge's newest run."""
    from oloproof_gatekeeper.validation import validate

    version = judge.evaluator.version
    submitted = [pair for evidence in ledger.evidence(version) for pair in evidence.pairs]
    measured = weigh([*submitted, *ledger.pairs(version)], bars)
    states = [measured.get(model) or validate([], bars) for model in judge.served_models()]
    return sum(one.more_labels or 0 for one in states)


def _runs_to_label(ledger: Ledger, judge: Version, bars: ReleasePolicy | None) -> dict[str, int]:
    """Skipped cases come first, in whichever runs they were drawn from."""
    version = judge.evaluator.version
    labelled = first_verdicts(ledger.labels(version))
    skipped = {
        pair.output: draw.run_id
        for draw in ledger.draws(version)
        for pair in draw.slots.values()
        if pair.output not in labelled
    }
    if skipped or judge.stored is None:
        return Counter(skipped.values())
    return {judge.stored.run.id: wanted} if (wanted := labels_wanted(ledger, judge, bars)) else {}


def print_standing(standing: Standing, screen: Screen) -> None:
    for model, found in standing.measured.items():
        screen.line(
            f"Served by {model_names([model])}: {plural(found.n_labels, 'label')}, "
            f"{found.n_skipped:,} skipped. The judge passed {found.false_passes:,} that people "
            f"failed, and failed {found.false_failures:,} that they passed."
        )
        for title, measure, sign, side in (
            ("agreement", found.agreement, "", "at least"),
            ("bias", found.bias, "+", "within"),
        ):
            if measure.estimate is not None:
                ends = f"[{measure.interval.lower:{sign}.1%}, {measure.interval.upper:{sign}.1%}]"
                met = "shown" if measure.met else "not shown"
                bar = "no bar" if measure.bar is None else f"{side} {measure.bar:.1%}: {met}"
                screen.line(f"{title} {measure.estimate:{sign}.1%} {ends}, {bar}", indent=2)


def _short(judge: Version) -> str:
    return judge.evaluator.version[:_SHORT_ID]


def _policy(context: Context, named: Path | None) -> ReleasePolicy | None:
    path = context.policy_path(named)
    return load_policy(path, context.settings) if path else None


def _listed(context: Context) -> dict[str, Path]:
    return {os.path.realpath(p): p for p in files.listed_in(context.config, context.settings)}


def _ledger(context: Context, out: Path | None) -> Ledger:
    """The file that is to be written may be absent. If it is there, its pairs still count."""
    import_statistics()
    paths = _listed(context)
    if out is not None:
        paths.pop(os.path.realpath(out), None)
        paths |= {os.path.realpath(out): out} if out.exists() else {}
    return Ledger(context.store, files.read_all(paths.values(), context.settings))


def _to_be_replaced(context: Context, judge: Version, out: Path | None) -> Evidence | None:
    """Return what the file holds. Another judge's is refused."""
    if out is None or not out.exists():
        return None
    held = files.read_evidence(out, context.settings)
    if held.criterion != judge.evaluator.criterion:
        advice = "Give each judge a file of its own."
        message = f"holds the evidence of {held.criterion!r}"
        raise ConfigError(Problem(message, str(out), suggestion=advice))
    return held


def _say_written(context: Context, out: Path, screen: Screen) -> None:
    name = os.path.relpath(out, context.config.parent)
    listing = f", and name it in {context.config}: validations: [{name}]"
    is_listed = os.path.realpath(out) in _listed(context)
    screen.line(f"Wrote {out}. Commit it{'.' if is_listed else listing}")
