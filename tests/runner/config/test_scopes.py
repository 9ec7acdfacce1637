"""Slices by lists and booleans, and the check of a rule's scope against the rows."""

import json

import pytest

from oloproof_runner.config.slices import row_scopes, row_slices
from oloproof_runner.egress import Egress

SLICES = "[metadata.tag]"


def tagged(*values):
    rows = (
        {"id": f"c{n}", "input": n, "expected": {"answer": n}, "metadata": {"tag": value}}
        for n, value in enumerate(values)
    )
    return "".join(json.dumps(row) + "\n" for row in rows)


def must_pass(scope):
    return f"rules: [{{id: must, metric: right, max_failures: 0, scope: '{scope}'}}]"


def values_of(loaded):
    slices = row_slices(loaded.config.slices)
    return [[one.partition("=")[2] for one in row_scopes(slices, row)] for row in loaded.cases]


def test_a_list_gives_a_slice_for_each_item(files):
    rows = tagged(["a", "b", "a"], [], [None, 1, True, "TRUE"], [["a"]], "a", None)
    loaded = files.load(rows=rows, slices=SLICES)
    assert values_of(loaded) == [["a", "b"], [], ["1", "true"], ['["a"]'], ["a"], []]


def test_a_csv_has_lists_and_booleans_too(files):
    rows = "input,expected.answer,metadata.tag.0,metadata.tag.1\n1,1,a,TRUE\n2,2,True,\n3,3,,\n"
    policy = must_pass("slice/metadata.tag=TRUE")
    loaded = files.load(rows=rows, dataset="cases.csv", slices=SLICES, policy=policy)
    assert values_of(loaded) == [["a", "true"], ["true"], []]
    assert (loaded.policy.rules[0].scope, loaded.warnings) == ("slice/metadata.tag=TRUE", [])


def test_a_long_list_is_refused(files):
    assert files.load(rows=tagged(list(range(100))), slices=SLICES).cases
    assert "more than 100" in files.problem(rows=tagged(list(range(101))), slices=SLICES).message


@pytest.mark.parametrize(
    ("value", "hint"),
    [
        ("refnud", "did you mean 'refund'?"),
        ("ture", "Did you mean 'true'?"),
        ("zzz", "the rows have 'refund', 'billing'"),
        ('["refund","billing"]', "Name one item."),
    ],
)
def test_a_scope_without_a_case_is_refused(files, value, hint):
    policy = must_pass(f"slice/metadata.tag={value}")
    problem = files.problem(rows=tagged(["refund", "billing"]), slices=SLICES, policy=policy)
    assert problem.key == "rules[0].scope"
    assert hint in problem.text({Egress.RAW_INPUTS})
    assert "'refund'" not in str(problem)


def test_a_comparison_without_a_case_gets_a_warning(files):
    policy = """
rules: [{id: r, metric: right, kind: superiority, scope: slice/metadata.tag=b, min_support: 5}]
families: [{id: f, rules: [r]}]"""
    [warning] = files.load(rows=tagged("a"), slices=SLICES, policy=policy).warnings
    assert warning.message == "no case is in slice/metadata.tag=b"
    misspelled = files.problem(rows=tagged("b"), policy=policy.replace("tag=", "tags="))
    assert "did you mean 'metadata.tag'?" in misspelled.text({Egress.RAW_INPUTS})


@pytest.mark.parametrize(("value", "close"), [("true", "yes"), ("a", "b, a"), ("a", '["a"]')])
def test_a_case_that_narrowly_misses_a_scope_gets_a_warning(files, value, close):
    policy = must_pass(f"slice/metadata.tag={value}")
    [warning] = files.load(rows=tagged(value, "no", close), slices=SLICES, policy=policy).warnings
    assert (warning.line, warning.key) == (3, "metadata.tag")


@pytest.mark.parametrize(
    ("scope", "advice"),
    [
        ("slice/route=a", "In oloproof.yaml, write `slices: [metadata.tag, route]`."),
        ("metadata.vip=true", "Write slice/metadata.vip=true."),
        ("metadata.tag=a", "Write slice/metadata.tag=a."),
        ("tag=a", "Write slice/metadata.tag=a."),
        ("critical", "Write slice/metadata.tag=<value> or slice/metadata.<key>=<value>."),
    ],
)
def test_an_undeclared_slice_is_answered_with_what_to_write(files, scope, advice):
    problem = files.problem(rows=tagged("a"), slices=SLICES, policy=must_pass(scope))
    assert problem.suggestion == advice


def test_a_contradiction_is_reported_at_its_rule(files):
    policy = "rules: [{id: r, metric: right, min: 0.5, block_on: [FAIL], warn_on: [FAIL]}]"
    assert files.problem(policy=policy).key == "rules[0].warn_on"
