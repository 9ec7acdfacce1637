"""Parquet datasets."""

import duckdb
import pytest


@pytest.fixture(scope="module")
def parquet(tmp_path_factory):
    path = tmp_path_factory.mktemp("parquet") / "made.parquet"
    with duckdb.connect() as connection:

        def written(select, options=""):
            connection.execute(f"COPY (SELECT {select}) TO '{path}' (FORMAT parquet{options})")
            return path.read_bytes()

        yield written


def test_values_keep_their_types(files, parquet):
    rows = parquet(
        """7 AS id, 'pixels'::BLOB AS image, {
        'float': 0.1::FLOAT, 'doubles': [0.1::DOUBLE, NULL], 'price': 19.90, 'whole': 5.00,
        'big': 18446744073709551615::UBIGINT, 'day': DATE '2026-01-02', 'map': MAP {1: ['a']},
        'at': TIMESTAMPTZ '2026-01-02 03:04:05+02', 'json': '{"a": [null, 1.5]}'::JSON
        } AS input"""
    )
    [case] = files.load(dataset="cases.parquet", rows=rows).cases
    assert case.id == "7"
    assert repr(case.input) == repr(
        {
            "float": 0.1,
            "doubles": [0.1, None],
            "price": 19.9,
            "whole": 5,
            "big": 2**64 - 1,
            "day": "2026-01-02",
            "map": {"1": ["a"]},
            "at": "2026-01-02 01:04:05+00",
            "json": {"a": [None, 1.5]},
        }
    )


def test_a_null_is_absent_so_the_cases_are_those_of_jsonl(files, parquet):
    rows = parquet(
        "* FROM (VALUES ({'q': 'a', 'n': 1}, {'answer': 'x'}), ({'q': 'b', 'n': NULL}, NULL))"
        " AS t(input, expected)"
    )
    lines = '{"input": {"q": "a", "n": 1}, "expected": {"answer": "x"}}\n{"input": {"q": "b"}}'
    assert files.load(dataset="cases.parquet", rows=rows).cases == files.load(rows=lines).cases


@pytest.mark.parametrize(
    ("value", "told"),
    [
        ("['nan'::DOUBLE]", "NaN or infinite"),
        ("'inf'::FLOAT", "NaN or infinite"),
        ("{'bytes': 'a'::BLOB}", "binary data"),
        ("12345678901234567890.12", "more digits than a float"),
    ],
)
def test_a_value_that_json_lacks_is_refused_with_its_row(files, parquet, value, told):
    problem = files.problem(dataset="cases.parquet", rows=parquet(f"{value} AS input"))
    assert "cases.parquet, row 1: input: " in str(problem)
    assert told in problem.message


def test_what_pandas_does_to_a_frame_is_undone(files, parquet):
    index = '{"index_columns": [{"kind": "range", "name": "id", "start": 7, "stop": 9, "step": 1}]}'
    values = "(VALUES (1::DOUBLE, 4::DOUBLE, 7::DOUBLE), (2, NULL, 8))"
    lines = '{"id": 7, "input": 1.0, "time_order": 4}\n{"id": 8, "input": 2.0}'
    for third, options in [
        ("id", ""),
        ("__index_level_0__", f", KV_METADATA {{pandas: '{index}'}}"),
    ]:
        rows = parquet(f"* FROM {values} AS t(input, time_order, {third})", options)
        assert repr(files.load(dataset="c.parquet", rows=rows).cases) == repr(
            files.load(rows=lines).cases
        )


def test_a_name_is_no_pattern_and_a_folder_adds_no_column(files, parquet):
    (files.root / "id=x").mkdir()
    files.write("id=x/c1.parquet", parquet("'other' AS input"))
    [case] = files.load(dataset="id=x/c[1]*.parquet", rows=parquet("'own' AS input")).cases
    assert case.input == "own"
    assert case.id != "x"


@pytest.mark.parametrize(
    "select",
    [
        "repeat('x', 200000) AS input",
        "i AS id, repeat('x', 2000) AS input FROM range(100) AS t(i)",
        "i AS id, {'a': [repeat('x', 2000)]} AS input FROM range(100) AS t(i)",
        "list_resize([0], 100000, 0) AS input",
    ],
)
def test_a_small_file_that_unpacks_past_the_limit_is_refused(files, parquet, select):
    rows = parquet(select, ", COMPRESSION zstd")
    assert len(rows) < 5000
    problem = files.problem(dataset="cases.parquet", rows=rows, limits={"max_file_bytes": 100_000})
    assert "unpacks to more than the limit" in problem.message


@pytest.mark.parametrize("limit", ["max_row_bytes", "max_depth"])
def test_the_limits_of_a_row_apply(files, parquet, limit):
    rows = parquet("[[[['text']]]] AS input")
    problem = files.problem(dataset="cases.parquet", rows=rows, limits={limit: 4})
    assert f"OLOPROOF_{limit.upper()}" in str(problem)


def test_a_damaged_file_is_refused(files, parquet):
    for rows in (b"", b"version https://git-lfs", parquet("1 AS input")[:-9]):
        assert "not a Parquet file" in files.problem(dataset="cases.parquet", rows=rows).message
