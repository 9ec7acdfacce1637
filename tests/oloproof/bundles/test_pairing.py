"""Which cases pair across runs, and that those which do not cannot hide a regression."""

import pytest

from support.bundles import elsewhere, pushed
from support.workdir import ECHO_APP, NO_WORSE, Workdir, rows

HALF_WRONG = "def answer(case):\n    return {'answer': case['q'] if case['q'] >= 60 else -5}\n"
CASES = [row | {"metadata": {"lang": "pt"}} for row in rows(120)]
ON_SLICE = {**NO_WORSE, "id": "on-slice", "scope": "slice/metadata.lang=pt", "min_support": 10}
EDITS = {
    "input": lambda row: row | {"input": row["input"] | {"tone": "kind"}},
    "expected": lambda row: row | {"expected": row["expected"] | {"source": "faq"}},
    "id": lambda row: row | {"id": f"new-{row['id']}"},
}


@pytest.fixture(scope="module")
def _baseline(tmp_path_factory):
    workdir = Workdir(tmp_path_factory.mktemp("baseline"))
    assert workdir.project(CASES, slices=["metadata.lang"]).cli("gate").code == 0
    return workdir


@pytest.fixture
def project(workdir, _baseline):
    return workdir.copy(_baseline)


def gate(workdir, cases, app, baseline="latest", rules=(NO_WORSE,)):
    families = [{"id": "all", "rules": [rule["id"] for rule in rules]}] if rules[1:] else []
    workdir.project(cases, app=app, slices=["metadata.lang"]).policy(*rules, families=families)
    return workdir.cli("gate", "--baseline", baseline, "--json")


def first_half(edit, cases=CASES):
    return [*map(edit, cases[:60]), *cases[60:]]


def tagged(row):
    return row | {"metadata": {"lang": "pt", "new": 1}}


@pytest.mark.parametrize("redacted", [False, True])
def test_rows_that_gain_metadata_still_pair(project, redacted):
    workdir, baseline = (elsewhere(project), pushed(project)) if redacted else (project, "latest")

    done = gate(workdir, first_half(tagged)[::-1], HALF_WRONG, baseline, [NO_WORSE, ON_SLICE])

    assert done.code == 1
    assert [one["estimate"] for one in done.json["decisions"]] == [-0.5, -0.5]
    found = workdir.cli("verify", pushed(workdir, to="again"), "--json").json
    assert found["confirmed"] == ["no-worse", "on-slice"]


def test_rows_without_an_id_still_pair_when_they_gain_metadata(workdir):
    cases = [{key: row[key] for key in ("input", "expected")} for row in CASES]
    cases.append(cases[0] | {"metadata": {"twin": True}})
    workdir.project(cases).cli("gate")
    noted = [row | {"metadata": row.get("metadata", {}) | {"new": 1}} for row in cases]

    done = gate(workdir, [*noted[:60], *cases[60:120], noted[120]], HALF_WRONG)

    assert (done.code, done.json["decisions"][0]["estimate"]) == (1, pytest.approx(-61 / 121))


@pytest.mark.parametrize("edit", EDITS)
def test_a_regression_on_edited_cases_does_not_pass(project, edit):
    done = gate(project, first_half(EDITS[edit]), HALF_WRONG, rules=[NO_WORSE, ON_SLICE])

    assert done.code == 3
    for decision in done.json["decisions"]:
        assert decision["reasons"] == ["unpaired_could_change_outcome"]
    found = project.cli("verify", pushed(project), "--json").json
    assert (found["exit_code"], found["gate"]["exit_code"]) == (0, 3)


def test_it_blocks_wherever_the_fail_would(project):
    project.project(first_half(EDITS["id"]), app=HALF_WRONG).policy(NO_WORSE, block_on=["FAIL"])
    assert project.cli("gate", "--baseline", "latest").code == 3


def test_new_cases_that_pass_are_no_cover_for_edited_ones_that_regress(project):
    done = gate(project, [*rows(180)[120:], *first_half(EDITS["id"])], HALF_WRONG)
    assert done.code == 3


def test_edited_cases_that_did_not_regress_cost_nothing(project):
    assert gate(project, first_half(EDITS["input"]), ECHO_APP).code == 0


def test_edited_cases_that_failed_before_too_cost_nothing(workdir):
    workdir.project(CASES, app=HALF_WRONG).cli("gate")
    failed = workdir.store.run("latest").run.id
    assert gate(workdir, first_half(EDITS["input"]), f"{HALF_WRONG}# same\n", failed).code == 0


def test_cases_that_were_only_added_are_exclusions(project):
    hard = [row | {"id": f"hard-{row['id']}"} for row in rows(60, wrong=60)]
    assert gate(project, [*CASES, *hard], ECHO_APP).code == 0
