"""One declaration decides what a judge's prompt and its labellers are shown."""

import json
import sys

import pytest

from oloproof import ConfigError
from oloproof.labels.view import views_of
from oloproof_runner.values import jsontext
from support.judges import PASS, completion, endpoint, part, prompt_of, read_sheet
from support.plugins import Site
from support.server import Server
from support.workdir import rows

APP = """
from oloproof import current_case

def answer(case):
    if case["q"]:
        dropped = [{"doc_id": "b", "text": "Unread.", "reason": "top_k"}]
        context = {"items": [{"doc_id": "a", "text": "Read."}], "dropped": dropped}
        current_case().artifact("context/v1", context)
        current_case().artifact("citations/v1", ["a"])
        current_case().artifact("stage_timings/v1", {"retrieval_ms": 1.5})
        current_case().artifact("notes/v1", {"mood": "calm"})
    return {"answer": case["q"]}
"""
RECORDS = ["context/v1", "citations/v1", "stage_timings/v1", "notes/v1"]
PASSAGE = {"doc_id": "a", "chunk_id": None, "position": None, "tokens": None, "text": "Read."}
NOTES = {"notes/v1": [{"mood": "calm"}]}
SHOWS_NOTES = 'shown_artifacts: ClassVar[tuple[str, ...]] = ("notes/v1",)\n'
PASSES = "def check(self, case):\n    return True\n"


@pytest.fixture
def site(tmp_path, monkeypatch):
    return Site.on_path(tmp_path / "site", monkeypatch)


def run(workdir, **evaluator):
    """The first case records no artifact, and the second records one of each kind."""
    system = {"name": "app", "callable": "app:answer", "records": RECORDS}
    evaluators = [{"criterion": "right", **evaluator}]
    workdir.project(rows(2), app=APP, system=system, evaluators=evaluators)
    done = workdir.cli("run")
    assert done.code == 3, done.err


def views(workdir):
    stored = workdir.store.run("latest")
    return list(views_of(stored, stored.run.evaluators[0]))


def test_a_built_in_judge_and_its_labeller_see_the_same_passages(workdir):
    with Server(lambda call: completion(PASS)) as server:
        run(workdir, type="citation_support_judge", **endpoint(server.url))
    assert part(server.calls[0], "Context") == [{"id": "a", "text": "Read."}]
    assert part(server.calls[0], "Citations") == ["a"]
    content = {
        "input": {"q": 1},
        "expected": {"answer": 1},
        "output": {"answer": 1},
        "context": {"context/v1": [[PASSAGE]], "citations/v1": [["a"]]},
    }
    view = views(workdir)[1]
    # Stored labels refer to an output by this digest.
    assert (view.content, view.output.digest) == (content, jsontext.digest(["c1", content]))


def test_a_labeller_sees_the_rubric_that_the_judge_got(workdir):
    def view(rubric, tone):
        judge = {"type": "rubric_judge", "criterion": "right", "rubric_text": rubric}
        cases = [rows(1)[0] | {"metadata": {"tone": tone}}]
        workdir.project(cases, url=server.url, evaluators=[judge | endpoint(server.url)])
        workdir.cli("run")
        return views(workdir)[0]

    with Server(lambda call: call.json if "q" in call.json else completion(PASS)) as server:
        reworded = view("Sound {{metadata.tone}}.", "calm")
        edited = view("Sound {{metadata.tone}}.", "curt")
        first = view("Be {{metadata.tone}}, not {% raw %}{{input}}{% endraw %}.", "calm")
    assert first.content["rubric"] == 'Be "calm", not {{input}}.'
    assert first.content["rubric"] in prompt_of(server.calls[-1])
    assert reworded.output.digest == first.output.digest != edited.output.digest
    selection = "--criterion", "right", "--cases", "c0"
    for _ in range(2):  # The second export replaces the first.
        assert workdir.cli("labels", "export", "latest", *selection, "--out", "out.csv").code == 0
    assert read_sheet(workdir.path / "out.csv")[0]["rubric"] == first.content["rubric"]


def test_a_plugin_that_declares_nothing_shows_every_artifact_but_the_timings(workdir, site):
    run(workdir, type=site.plugin(PASSES, "ExactMatch"))
    selection = "--criterion", "right", "--cases", "c0,c1"
    assert workdir.cli("labels", "export", "latest", *selection, "--out", "out.csv").code == 0
    without, recorded = (json.loads(row["context"]) for row in read_sheet(workdir.path / "out.csv"))
    assert without is None
    assert sorted(recorded) == ["citations/v1", "context/v1", "notes/v1"]
    assert recorded["context/v1"][0]["dropped"][0]["text"] == "Unread."


def test_a_plugin_declares_what_is_shown_and_must_be_installed(workdir, site, monkeypatch):
    with Server(lambda call: completion(PASS)) as server:
        name = site.plugin(SHOWS_NOTES, "RubricJudge")
        run(workdir, type=name, rubric_text="Be calm.", **endpoint(server.url))
    assert part(server.calls[0], "notes/v1") == NOTES["notes/v1"]
    assert views(workdir)[1].content["context"] == NOTES
    monkeypatch.setattr("sys.path", [one for one in sys.path if one != str(site.path)])
    with pytest.raises(ConfigError, match=f"the plugin '{name}', which is not installed"):
        views(workdir)
