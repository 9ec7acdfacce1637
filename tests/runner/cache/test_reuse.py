import pytest

from support.server import Server, in_turn, reply
from support.workdir import RIGHT, rows


def echo(call):
    return {"answer": call.json["q"], "again": {"answer": call.json["q"]}}


def reused(workdir, *arguments):
    """Return how many calls and judgments a run reused."""
    verdict = workdir.cli("run", "--json", *arguments).events[-2]["verdict"]
    return verdict["calls"]["reused"], verdict["judgments"]["reused"]


def test_run_reuses_and_gate_does_so_only_when_asked(workdir):
    with Server(echo) as server:
        workdir.project(rows(3), url=server.url)
        counts = []
        for command in ("run", "run", "gate", "gate --reuse", "run --no-cache"):
            done = workdir.cli(*command.split())
            counts.append(len(server.calls))
    assert counts == [3, 3, 6, 6, 9]
    assert "3 judgments made, 0 reused" in done.out


@pytest.mark.parametrize(
    ("version", "path", "output_path"), [("2", "", None), ("1", "/b", None), ("1", "", "again")]
)
def test_a_changed_declaration_calls_again(workdir, version, path, output_path):
    with Server(echo) as server:
        workdir.project(rows(3), url=server.url).cli("run")
        http = {"url": server.url + path, "output_path": output_path}
        workdir.config(system={"name": "app", "version": version, "http": http})
        assert reused(workdir)[0] == 0


def test_the_key_covers_the_id_the_whole_input_and_the_replicate(workdir):
    cases = [{"id": name, "input": {"q": "size", "unit": "cm"}} for name in "ab"]
    with Server(echo) as server:
        workdir.project(cases, url=server.url).cli("run")
        cases[0]["input"]["unit"] = "in"
        workdir.project(cases[::-1], url=server.url, replicates=2).cli("run")
    assert sorted(call.json["unit"] for call in server.calls) == ["cm", "cm", "cm", "in", "in"]


def test_a_changed_expected_value_or_evaluator_is_judged_again(workdir):
    workdir.project(rows(3)).cli("run")
    workdir.write("cases.jsonl", rows(3, wrong=1))
    assert reused(workdir) == (3, 2)
    assert [result.failed for result in workdir.store.run("latest").results()] == [1, 0, 0]
    workdir.config(evaluators=[{**RIGHT, "casefold": True}])
    assert reused(workdir) == (3, 0)


def test_errors_are_never_reused(workdir):
    with Server(in_turn(lambda _: reply(200, '{"error": "busy"}'), echo)) as server:
        http = {"url": server.url, "output_path": "again"}
        workdir.project(rows(1), system={"name": "app", "version": "1", "http": http})
        assert [reused(workdir)[0] for _ in range(3)] == [0, 0, 1]


def test_the_newest_answer_is_the_one_reused(workdir):
    with Server(in_turn(echo, lambda _: {"answer": "worse"})) as server:
        workdir.project(rows(1), url=server.url).cli("run")
        workdir.cli("gate")
        assert reused(workdir) == (1, 1)
    assert next(workdir.store.run("latest").results()).failed


@pytest.mark.parametrize("edited", ["app.py", "helper.py", "late.py", "prompt.txt"])
def test_an_edit_to_any_file_that_the_callable_used_ends_reuse(workdir, edited):
    app = """
        import helper
        def answer(case):
            import late
            open("prompt.txt").close()
            return {"answer": case["q"]}
    """
    workdir.project(rows(2), app=app)
    for name in ("helper.py", "late.py", "prompt.txt", "unread.txt"):
        workdir.write(name, "# one\n")
    workdir.cli("run")
    workdir.write("unread.txt", "# two\n")
    assert reused(workdir)[0] == 2
    workdir.write(edited, (workdir.path / edited).read_text() + "# two\n")
    assert reused(workdir)[0] == 0


@pytest.mark.parametrize(("cacheable", "expected"), [(False, 0), (True, 2)])
def test_a_python_evaluator_is_reused_only_if_it_allows(workdir, cacheable, expected):
    workdir.write("checks.py", "def fine(case):\n    return True\n")
    own = {"type": "python", "function": "checks:fine", "criterion": "right"}
    workdir.project(rows(2), evaluators=[{**own, "cacheable": cacheable}]).cli("run")
    assert reused(workdir) == (2, expected)
    workdir.write("checks.py", "def fine(case):\n    return False\n")
    assert reused(workdir) == (2, 0)


@pytest.mark.parametrize("edited", ["prompt.txt", "checks.py"])
def test_a_run_of_reused_answers_goes_stale_with_the_files_behind_it(workdir, edited):
    app = "def answer(case):\n    open('prompt.txt').close()\n    return {'answer': case['q']}\n"
    right = {"type": "python", "function": "checks:right", "deterministic": True}
    workdir.project(rows(30), app=app, evaluators=[right])
    workdir.write("prompt.txt", "one")
    workdir.write("checks.py", "def right(case):\n    return True\n")
    workdir.cli("run")
    assert "30 reused" in workdir.cli("run").out
    assert workdir.cli("gate", "latest", "--json").json["evidence"] == "current"
    workdir.write(edited, "# edited")
    stale = workdir.cli("gate", "latest", "--json")
    assert (stale.code, stale.json["evidence"]) == (3, "stale")
