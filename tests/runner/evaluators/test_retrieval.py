import math
import random

import ir_measures
import pytest

from oloproof.evaluators import (
    MRR,
    NDCG,
    AveragePrecision,
    CitationValidity,
    HitRate,
    Precision,
    Recall,
)
from oloproof_runner.config.slices import parse_slice
from support.artifacts import recorded, result, sources
from support.planted import row, staged


def ranked(found, relevant, depth=10, **artifacts):
    labels = sources(relevant) if isinstance(relevant, str) else relevant
    retrieval = {"depth": depth, "candidates": sources(found)}
    return recorded({"relevant": labels}, retrieval=retrieval, **artifacts)


@pytest.mark.parametrize("k", [1, 3, 10])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (HitRate, ir_measures.Success),
        (Recall, ir_measures.R),
        (Precision, ir_measures.P),
        (AveragePrecision, ir_measures.AP),
        (MRR, ir_measures.RR),
        (NDCG, ir_measures.nDCG),
    ],
)
def test_the_ranking_measures_agree_with_ir_measures(ours, theirs, k):
    draw, docs = random.Random(k), [f"d{n}" for n in range(20)]
    labels, runs, found = {}, {}, {}
    for query in map(str, range(200)):
        judged = draw.sample(docs, draw.randint(1, 12))
        grades = {doc: draw.randint(0, 3) for doc in judged} | {judged[0]: draw.randint(1, 3)}
        order = draw.sample(docs, draw.randint(1, 10))
        labels[query], runs[query] = grades, {doc: 99.0 - n for n, doc in enumerate(order)}
        relevant = [{"doc_id": doc, "grade": grade} for doc, grade in grades.items()]
        found[query] = float(result(ours(k), ranked(" ".join(order), relevant)))
    reference = {m.query_id: m.value for m in ir_measures.iter_calc([theirs @ k], labels, runs)}
    assert found == pytest.approx(reference, abs=1e-9)


def scored(scores, relevant):
    candidates = [{"doc_id": doc, "score": score} for doc, score in scores.items()]
    labels = [{"doc_id": doc, "grade": grade} for doc, grade in relevant.items()]
    return recorded({"relevant": labels}, retrieval={"depth": 20, "candidates": candidates})


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (HitRate(3, min_grade=2, order="score"), ir_measures.Success(rel=2) @ 3),
        (Recall(5, min_grade=2, order="score"), ir_measures.R(rel=2) @ 5),
        (Precision(5, min_grade=2, order="score"), ir_measures.P(rel=2) @ 5),
        (AveragePrecision(min_grade=2, order="score"), ir_measures.AP(rel=2)),
        (MRR(20, min_grade=2, order="score"), ir_measures.RR(rel=2)),
        (NDCG(5, order="score"), ir_measures.nDCG @ 5),
    ],
)
def test_tied_scores_and_negative_grades_agree_with_ir_measures(ours, theirs):
    draw, docs = random.Random(0), [f"d{n}" for n in range(20)]
    labels, runs = {}, {}
    for query in map(str, range(60)):
        judged = draw.sample(docs, 10)
        labels[query] = {doc: draw.randint(-1, 3) for doc in judged} | {judged[0]: 2}
        runs[query] = {doc: draw.randint(-2, 2) / 2 for doc in draw.sample(docs, 12)}
    found = {query: float(result(ours, scored(runs[query], labels[query]))) for query in runs}
    reference = {m.query_id: m.value for m in ir_measures.iter_calc([theirs], labels, runs)}
    assert found == pytest.approx(reference, abs=1e-9)


def test_scores_in_no_order_are_a_near_miss_that_leaves_the_result():
    case = scored({"a": 2.0, "b": 1.0, "c": 3.0}, {"c": 1})
    missed, low = HitRate(1).check(case), MRR().check(case)
    assert (missed.passed, low.score) == (False, 1 / 3)
    assert missed.near_miss == low.near_miss == "unsorted_scores"
    assert '"a"; expected one of "c"' in missed.explanation
    assert "`order: score` would accept" in missed.explanation
    assert "`order: score` would give 1" in low.explanation
    assert MRR(order="listed").check(case) == 1 / 3
    assert Recall(3).check(case) == 1
    distances = scored({"a": 1.0, "b": 2.0, "c": 3.0}, {"c": 1})
    assert MRR().check(distances) == 1 / 3


def test_options_left_unset_are_no_part_of_the_version():
    assert {"order", "min_grade"}.isdisjoint(Recall().model_dump())
    assert Recall().version_of() != Recall(min_grade=2).version_of()


@pytest.mark.parametrize(
    ("evaluator", "case", "expected"),
    [
        (HitRate(2), ranked("a#1 a#2 b", "b"), False),
        (Recall(3), ranked("a#1 a#2 c", "a b"), 0.5),
        (Recall(3), ranked("a#2", "a#1 a#3"), 1),
        (NDCG(3), ranked("x a#1 a#2", "a"), pytest.approx(1 / math.log2(3))),
        (MRR(3, relevance_unit="chunk"), ranked("a#1 a#2", "a#2"), 0.5),
        (MRR(3, relevance_unit="chunk"), ranked("a", "a#2"), "missing: relevance_unit_mismatch"),
        (HitRate(), ranked("7", [{"doc_id": 7, "note": "a number"}]), True),
        (HitRate(), ranked("", "a"), False),
        (Precision(4), ranked("a#1 a#2", "a"), 0.25),
        (MRR(order="score"), ranked("a", "a"), "missing: retrieval_unscored"),
        (MRR(min_grade=2), ranked("a", "a"), "excluded: no_relevance_labels"),
        (HitRate(), ranked("a", "a", depth=4), "missing: retrieval_too_shallow"),
        (HitRate(), ranked("a", [{"doc_id": "a", "grade": 0}]), "excluded: no_relevance_labels"),
        (HitRate(), recorded({"relevant": sources("a")}), "missing: artifact_absent"),
        (CitationValidity(), recorded(context={"items": []}), "missing: artifact_absent"),
    ],
)
def test_edge_cases(evaluator, case, expected):
    assert result(evaluator, case) == expected


@pytest.mark.parametrize(
    ("cited", "required", "passes"),
    [
        ("a a#1 b", False, True),
        ("a#2", False, False),
        ("b#1", False, False),
        ("a c", False, False),
        ("", False, True),
        ("", True, False),
    ],
)
def test_citations_name_passages_of_the_context(cited, required, passes):
    context = {"items": sources("a#1 b"), "dropped": [{"doc_id": "c", "reason": "top_k"}]}
    case = recorded(context=context, citations=cited.split())
    assert result(CitationValidity(require_citations=required), case) is passes


def test_options_and_default_criteria():
    named = [HitRate(), Recall(2), MRR(), NDCG(k=4), CitationValidity(), MRR(criterion="mine")]
    assert " ".join(one.criterion for one in named) == (
        "hit_rate_at_5 recall_at_2 mrr_at_10 ndcg_at_4 citations_valid mine"
    )
    assert AveragePrecision().criterion == "average_precision"
    assert AveragePrecision(7).criterion == "average_precision_at_7"
    with pytest.raises(TypeError):
        HitRate(1, k=2)


def test_slices_say_where_the_relevant_passage_went():
    dropped = [{"doc_id": "b", "reason": "token_budget"}, {"doc_id": "c", "reason": "top_k"}]
    context = {"items": sources("a"), "dropped": dropped}
    place = parse_slice("relevant_position").value
    found = [place(ranked("a b c", doc, context=context)) for doc in ("a", "b", "c", "d", "")]
    assert found == ["top_k", "top_k", "beyond_top_k", "not_retrieved", None]
    cut = parse_slice("context_truncated").value
    assert cut(recorded(context=context)) is True
    assert cut(recorded(context=context | {"dropped": dropped[1:]})) is False
    assert cut(recorded()) is None


def test_malformed_labels_are_refused_with_their_line(workdir):
    cases = [row("a"), row("b", relevant=["d0"]), row("c", relevant=[{"id": "d0"}])]
    done = staged(workdir, cases, evaluators=[{"type": "mrr", "criterion": "right"}]).cli("run")
    assert done.code == 2
    assert "cases.jsonl:2" in done.err and "expected.relevant[0]: must be a map" in done.err
    assert "cases.jsonl:3" in done.err and "expected.relevant[0].doc_id: is required" in done.err


def test_a_csv_cell_holds_labels_as_json():
    case = recorded(
        {"relevant": '[{"doc_id": "b"}]'}, retrieval={"depth": 2, "candidates": sources("a b")}
    )
    case.scenario.from_csv = True
    assert result(MRR(2), case) == 0.5
