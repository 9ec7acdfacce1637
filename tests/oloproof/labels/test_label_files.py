import csv
import json

import pytest

from oloproof.labels.csv_export import COLUMNS
from oloproof.labels.validation_files import read_evidence
from oloproof_runner.errors import ConfigError
from oloproof_runner.settings import Settings
from support.judges import PASS, completion, endpoint, read_sheet, write_sheet

HOSTILE = [
    "=1+1",
    "+1",
    "-1",
    "@SUM(A1)",
    " =1",
    "\t=1",
    "a;=1",
    'a\r\n"=1',
    "\uff1d1",
    "'é",
    "😀" * 20_000,
]


def stored(team):
    return [label for batch in team.workdir.store.documents("labels") for label in batch]


def test_no_cell_is_a_formula_and_all_find_their_way_back(team):
    names = [text[:20] if text.isprintable() else str(n) for n, text in enumerate(HOSTILE)]
    cases = [{"id": n, "input": t, "expected": -1} for n, t in zip(names, HOSTILE, strict=True)]
    team.workdir.write("cases.jsonl", cases)
    team.workdir.write("app.py", "def answer(case):\n    return case\n")
    team.server.answer = lambda _: completion(PASS)
    assert team.cli("run").code == 3
    sheet = team.export("--sample", 40)
    assert tuple(sheet[0]) == COLUMNS
    [path] = team.workdir.path.glob("labels-*.csv")
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    for delimiter in ",;\t":
        with path.open(newline="", encoding="utf-8-sig") as file:
            cells = [cell for row in csv.reader(file, delimiter=delimiter) for cell in row]
        assert [c for c in cells if c.lstrip().startswith(tuple("=+-@\uff1d"))] == []
    assert max(len(cell.encode("utf-16-le")) for row in sheet for cell in row.values()) < 2 * 32_767
    assert team.hand_in(sheet).code == 0
    assert len({label["scenario_id"] for label in stored(team) if label["measures"]}) == len(names)


def test_a_file_survives_a_spreadsheet(team):
    respelled = {"007": "7", "7": "7", "1e5": "1.00E+05", "1-2": "02-Jan", "-x": "-x"}
    team.workdir.write("cases.jsonl", [{"id": name, "input": {"q": 1}} for name in respelled])
    team.cli("run")
    saved = [
        {"my column": "x"}
        | dict(reversed(row.items()))
        | {"scenario_id": respelled[row["scenario_id"].lstrip("'")], "sample_seed": "3,8E+09"}
        for row in team.export("--sample", 5)
    ]
    assert team.hand_in(saved, " TRUE ", encoding="utf-8-sig", delimiter=";").code == 0
    found = {one["scenario_id"]: (one["passed"], one["measures"]) for one in stored(team)}
    assert found == dict.fromkeys(respelled, (True, True))


def test_one_bad_row_refuses_the_file_and_names_its_line(team):
    team.cli("run")
    sheet = team.export("--sample", 3)
    for change, said in [
        ({"passed": "maybe"}, "passed: 'maybe' is not a verdict"),
        ({"purpose": "fun"}, "purpose:"),
        ({"run_id": "", "output": ""}, "output: is empty"),
        ({"run_id": "latest"}, "run_id:"),
        ({"run_id": "run_X"}, "no run"),
        ({"criterion": "god"}, "run_"),
        ({"scenario_id": "c99", "execution_id": ""}, "scenario_id:"),
        ({"scenario_id": sheet[0]["scenario_id"]}, "execution_id: is not that of"),
        ({"execution_id": "sha256:0"}, "execution_id: names no output"),
        ({"output": '{"answer": "better"}'}, "output: is not what"),
        (sheet[0] | {"passed": "fail"}, "passed: contradicts line 2"),
    ]:
        done = team.hand_in([sheet[0], sheet[1] | change, sheet[2]])
        assert (done.code, f"filled.csv:3: {said}" in done.err) == (2, True), done.err
    assert "no row has a label" in team.hand_in(sheet, "").err
    team.hand_in([sheet[0] | {"passed": "?"}, sheet[1]])
    assert "filled.csv:3: labelled_by" in team.cli("labels", "import", "filled.csv").err
    assert stored(team) == []


def test_jsonl_needs_only_the_keys_that_name_the_case(team):
    team.cli("run")
    team.cli("labels", "export", "latest", "--criterion", "good", "--sample", 3, "--out", "a.jsonl")
    rows = map(json.loads, (team.workdir.path / "a.jsonl").read_text().splitlines())
    keys = "run_id", "scenario_id", "criterion", "purpose"
    labelled = [
        {key: row[key] for key in keys} | {"passed": passed, "labelled_by": "synthetic"}
        for row, passed in zip(rows, [False, 1, None], strict=True)
    ]
    assert team.cli("labels", "import", team.workdir.write("b.jsonl", labelled)).code == 0
    assert [(one["passed"], one["measures"]) for one in stored(team)] == [
        (False, True),
        (True, True),
    ]


def test_a_script_may_turn_the_sheet_into_jsonl(team):
    team.cli("run")
    sheet = team.export("--sample", 2)
    made = [row | {"passed": passed} for row, passed in zip(sheet, [1.0, 0.0], strict=True)]
    edited = [made[0] | {"output": '{"answer": "better"}'}]
    for rows, code in ((edited, 2), (made, 0)):
        path = team.workdir.write("made.jsonl", rows)
        assert team.cli("labels", "import", path, "--by", "synthetic").code == code
    assert [one["passed"] for one in stored(team) if one["measures"]] == [True, False]


def test_the_keys_of_jsonl_labels_may_be_spelt_like_headings(team):
    team.cli("run")
    first, second = team.export("--sample", 2)
    first["passed"] = "pass"
    titled = {f" {key.replace('_', ' ').title()}": cell for key, cell in second.items()}
    titled[" Passed"] = "fail"
    twice = team.workdir.write("twice.jsonl", [titled | {"passed": "pass"}])
    done = team.cli("labels", "import", twice, "--by", "synthetic")
    assert (done.code, "twice.jsonl:1: two keys differ" in done.err) == (2, True)
    path = team.workdir.write("made.jsonl", [first, titled])
    assert team.cli("labels", "import", path, "--by", "synthetic").code == 0
    assert [one["passed"] for one in stored(team) if one["measures"]] == [True, False]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
def test_a_validation_file_in_another_encoding_is_named_so(tmp_path, encoding):
    (path := tmp_path / "v.json").write_text("{}", encoding)
    with pytest.raises(ConfigError, match=r"v\.json: the file is not UTF-8 text"):
        read_evidence(path, Settings())


def test_labels_made_beforehand_measure_once_their_cases_are_drawn(team):
    team.cli("run")
    said = {"run_id": team.workdir.store.run("latest").run.id, "criterion": "good", "passed": True}
    said |= {"purpose": "measurement", "labelled_by": "synthetic"}
    path = team.workdir.write("all.jsonl", [said | {"scenario_id": f"c{n}"} for n in range(40)])
    assert "once they are sampled: 40" in team.cli("labels", "import", path).out
    assert team.validate().code == 2
    assert team.export("--sample", 15) == []
    done = team.validate()
    assert (done.code, "15 labels, 0 skipped" in done.out) == (0, True)


def test_an_export_replaces_only_a_file_with_no_work_in_it(team):
    team.cli("run")
    export = "labels", "export", "latest", "--criterion", "good", "--sample"
    assert "labels.csv" in team.cli(*export, 1).out
    assert "labels-2.csv" in team.cli(*export, 1).out
    path = team.workdir.write("a.csv", "")
    assert [team.cli(*export, size, "--out", path).code for size in (3, 2)] == [0, 0]
    first, second = read_sheet(path)
    for work in ({"mine": "x"}, {"note": "unsure"}, {"passed": "?"}, {"passed": "pass"}):
        write_sheet(path, [first | work, second])
        assert team.cli(*export, 1, "--out", path).code == 2
    assert team.cli("labels", "import", path, "--by", "synthetic").code == 0
    assert team.cli(*export, 1, "--out", path).code == 0
    assert [row["scenario_id"] for row in read_sheet(path)] == [second["scenario_id"]]


def test_an_export_that_is_refused_draws_and_replaces_nothing(team):
    team.cli("run")
    kept = team.workdir.write("labels.csv", "an afternoon's work")
    for options in (
        ["--sample", 5, "--out", kept],
        ["--sample", 5, "--out", team.workdir.write("other.jsonl", [{"input": 1}])],
        ["--sample", 5, "--out", ".oloproof/journals/a.csv"],
        ["--out", "a.csv"],
        ["--out", "a.csv", "--sample", 5, "--failures"],
        ["--out", "a.csv", "--failures", "--seed", 1],
        ["--out", "a.csv", "--cases", "c1,absent"],
    ):
        assert team.cli("labels", "export", "latest", "--criterion", "good", *options).code == 2
    assert (kept.read_text(), team.workdir.store.documents("draw")) == ("an afternoon's work", [])
    assert not (team.workdir.path / "a.csv").exists()


def test_labellers_of_groundedness_see_the_passages(team):
    app = """
    from oloproof import current_case, system

    @system(records=["context/v1"])
    def answer(case):
        item = {"doc_id": "faq", "position": 1, "text": "Refunds take 5 days."}
        current_case().artifact("context/v1", {"items": [item]})
        return {"answer": 1}
    """
    team.workdir.write("app.py", app)
    judge = {"type": "groundedness_judge", "criterion": "good", **endpoint(team.server.url)}
    team.workdir.config(evaluators=[judge])
    assert team.cli("run").code == 3
    [row] = team.export("--sample", 1)
    assert "Refunds take 5 days." in row["context"]
    assert team.hand_in([row]).code == 0
