import random
from datetime import UTC, datetime, timedelta

import pytest

from oloproof.labels.label_store import LabelStore
from oloproof.labels.records import AuditEntry, Draw, Label, ValidationEvidence, VerdictPair
from oloproof_runner.cache.reuse import reusable_keys
from oloproof_runner.engine.setup import new_id
from oloproof_runner.errors import ConfigError
from oloproof_runner.store import Store
from oloproof_runner.store.rows import query_run
from support.store import cases, execution
from support.workdir import rows

PROMPTED = """
    def answer(case):
        return {"answer": case["q"], "prompt": open("prompt.txt").read()}
"""


@pytest.fixture
def add(workdir, run):
    """Stores a finished run, in a store that starts empty, and returns its id."""
    workdir.store.delete([workdir.store.run("latest").run.id])

    def add(days_old=0, output="fine", **fields):
        born = datetime.now(UTC) - timedelta(days=days_old)
        fields |= {"id": new_id("run"), "created_at": born, "status": "DECIDED"}
        made = run.model_validate(run.model_dump() | fields)
        journal = workdir.store.begin(made, cases(3))
        journal.add(execution(0, output))
        workdir.store.finish(made, journal)
        return made.id

    return add


def prune(workdir, *options):
    done = workdir.cli("prune", *options, "--json")
    assert done.code == 0, done.err
    return done.json


def left(workdir):
    return [stored.run.id for stored in reversed(workdir.store.runs(99))]


def test_a_run_stays_if_either_term_keeps_it(workdir, add):
    ids = [add(days) for days in (40, 20, 10, 0)]
    assert prune(workdir, "--keep", 3, "--older-than", "1h", "--dry-run")["removed"] == ids[:1]
    assert ids[0] in workdir.cli("prune", "--keep", 3, "--dry-run").out
    assert left(workdir) == ids
    prune(workdir, "--keep", 1, "--older-than", "2w")
    assert left(workdir) == ids[2:]
    assert "Removed 1 run, leaving 1." in workdir.cli("prune", "--older-than", "9d").out


def test_the_file_shrinks_and_what_stays_is_unchanged(workdir, add):
    add(output=random.Random(1).randbytes(4_000_000).hex())
    add(output="long" * 5000)
    path = workdir.store.database.path
    path.chmod(0o600)
    records, before = list(workdir.store.run("latest").records()), path.stat().st_size
    assert prune(workdir, "--keep", 1)["bytes_after"] == path.stat().st_size < before - 4_000_000
    assert list(workdir.store.run("latest").records()) == records
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_running_run_stays_and_can_finish(workdir, add, run):
    journal = workdir.store.begin(run, cases(3))
    add()
    assert prune(workdir, "--keep", 1)["spared"] == {run.id: "it is running"}
    journal.add(execution(2))
    workdir.store.finish(run, journal)
    assert [one.output for one in workdir.store.run(run.id).results()] == [None, None, "fine"]


def test_a_baseline_stays_but_not_the_whole_chain_of_them(workdir):
    workdir.project(rows(30)).cli("gate")
    for _ in range(2):
        workdir.cli("gate", "--baseline", "latest")
    first, second, third = left(workdir)
    shown = workdir.cli("inspect", "--json").json
    pruned = prune(workdir, "--keep", 1)
    assert (pruned["removed"], pruned["verdicts_removed"]) == ([first], [second])
    assert pruned["spared"] == {second: f"it is the baseline of {third}"}
    assert workdir.cli("inspect", "--json").json == shown
    assert workdir.cli("inspect", second).code == workdir.cli("export", second).code == 0


def test_a_diagnosis_stays_whole(workdir, add):
    other, parent = add(), add()
    children = [add(diagnoses=parent), add(diagnoses=parent)]
    body = {"child_runs": [{"run_id": child} for child in children]}
    workdir.store.put("diagnosis", "d", parent, body)
    assert prune(workdir, "--keep", 1)["removed"] == [other]


def test_a_run_that_a_sample_was_drawn_from_stays_with_its_labels(workdir, add):
    drawn, _, label_store = add(), add(), LabelStore(workdir.store)
    about = {"evaluator_version": "v", "run_id": drawn}
    pair = VerdictPair(case="c", output="o", served_model="m", judge=True)
    label_store.add_draw(Draw(**about, population="p", seed=1, reach=1, slots={0: pair}))
    assert list(prune(workdir, "--keep", 1)["spared"]) == [drawn]
    said = {"passed": True, "measures": True, "labelled_by": "synthetic"}
    label_store.add_labels([Label(**about, **said, criterion="good", scenario_id="c0", output="o")])
    named = {"criterion": "good", "type": "rubric_judge", "evaluator_version": "v"}
    evidence = ValidationEvidence(
        **named, submitted=AuditEntry(by="synthetic"), pairs=label_store.pairs("v")
    )
    label_store.add_evidence(evidence)
    assert list(prune(workdir, "--keep", 1)["spared"]) == [drawn]
    assert (label_store.evidence(), label_store.pairs("v")) == ([evidence], evidence.pairs)


def reused(workdir):
    workdir.cli("run")
    query = "SELECT count(reused_from) FROM executions UNION ALL "
    counts = query_run(
        workdir.store.run("latest"), f"{query}SELECT count(reused_from) FROM judgments"
    )
    return [count for (count,) in counts]


def test_results_stay_reusable_through_a_kept_run_until_a_file_changes(workdir):
    workdir.project(rows(3), app=PROMPTED).write("prompt.txt", "old")
    assert [reused(workdir), reused(workdir)] == [[0, 0], [3, 3]]
    prune(workdir, "--keep", 1)
    assert reused(workdir) == [3, 3]
    prune(workdir, "--keep", 1)
    workdir.write("prompt.txt", "new")
    assert reused(workdir) == [0, 0]


def test_a_call_that_is_reused_during_a_prune_still_rests_on_its_files(workdir):
    workdir.project(rows(1), app=PROMPTED).write("prompt.txt", "old")
    workdir.cli("run")
    source = workdir.store.run("latest")
    [result] = source.results()
    result.execution.reused_from = source.run.id
    heir = source.run.model_copy(update={"id": new_id("run")})
    journal = workdir.store.begin(heir, [result.case])
    prune(workdir, "--keep", 1)
    journal.add(result.execution)
    workdir.store.finish(heir, journal)
    assert reusable_keys(workdir.store, heir.system.identity, workdir.path)
    workdir.write("prompt.txt", "new")
    assert not reusable_keys(workdir.store, heir.system.identity, workdir.path)


@pytest.mark.parametrize(
    "options", [(), ("--keep", 0), ("--older-than", 30), ("--older-than", "0d")]
)
def test_terms_that_are_absent_or_unclear_are_refused(workdir, options):
    assert workdir.cli("prune", *options).code == 2


def test_no_store_is_made_by_pruning(workdir):
    assert prune(workdir, "--keep", 1)["kept"] == 0 and not workdir.store.home.exists()


def test_a_run_stays_for_as_long_as_it_is_in_use(workdir, add):
    used, _ = add(), add()
    with workdir.store.in_use([used]):
        assert prune(workdir, "--keep", 1)["spared"] == {used: "another command is using it"}
    assert prune(workdir, "--keep", 1)["removed"] == [used]


@pytest.mark.parametrize("name", ["other", 'de"mo\\', "démo\ud800", "dem"])
def test_latest_and_the_list_of_runs_are_the_projects_own(workdir, add, name):
    ours, theirs = [add(), add()], add(project=name)
    store = Store(workdir.store.home, "demo")
    assert [store.run(one).run.id for one in ("latest~1", "latest")] == ours
    assert [one.run.id for one in store.runs(9)] == ours[::-1]
    assert store.run(theirs).run.id == Store(store.home, name).run("latest").run.id == theirs
    with pytest.raises(ConfigError, match="of the project 'none'"):
        Store(store.home, "none").run("latest")
