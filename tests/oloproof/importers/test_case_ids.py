import pytest

from oloproof.importers.case_ids import content_id, hide_content_ids, named_id, number_repeats
from oloproof.importers.results import Sample


def test_an_id_does_not_depend_on_the_order_of_keys():
    assert content_id({"a": 1, "b": 2}) == content_id({"b": 2, "a": 1}) != content_id({"a": 1})


@pytest.mark.parametrize(
    ("name", "given", "is_hidden"),
    [
        ("Name the capital of France", None, True),
        ("Capital?", None, True),
        ("refund policy", None, False),
        ("Bonjour", "Bonjour", True),
        ("a refund after thirty days", "Can I return it?", False),
    ],
)
def test_an_id_that_is_content_is_hidden_in_every_replicate(name, given, is_hidden):
    samples = [Sample(id=name, input=given), Sample(id=name, replicate=1)]
    hide_content_ids(samples)
    assert {one.id for one in samples} == {content_id(name) if is_hidden else name}


def test_a_name_is_kept_unless_it_repeats_the_input():
    assert named_id("refund policy", "Can I return it?") == "refund policy"
    assert named_id("Can I", {"q": "Can I return it?"}) == content_id("Can I")
    assert named_id("Paris", "Paris") == content_id("Paris")


@pytest.mark.parametrize(
    ("ids", "stated", "expected"),
    [
        ("abab", None, [("a", 0, None), ("b", 0, None), ("a", 1, None), ("b", 1, None)]),
        ("aba", 2, [("a", 0, None), ("b", 0, None), ("a", 1, None)]),
        ("aba", None, [("a", 0, "a"), ("b", 0, "b"), ("a#2", 0, "a")]),
    ],
)
def test_copies_of_a_case_never_count_as_independent_cases(ids, stated, expected):
    samples = [Sample(id=one) for one in ids]
    number_repeats(samples, stated)
    assert [(one.id, one.replicate, one.group_id) for one in samples] == expected
