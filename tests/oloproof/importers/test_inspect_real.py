"""Logs that the real Inspect AI writes, against what its own API reads from them."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from oloproof_runner.errors import ConfigError
from support.read_results import mean, read_as, values

pytestmark = pytest.mark.component
SCRIPT = Path(__file__).parents[2] / "support/write_inspect_logs.py"


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inspect")
    # -P keeps the script's folder, whose modules shadow Inspect's dependencies, off the path.
    command = [os.environ["TEST_EVAL_TOOLS_PYTHON"], "-P", SCRIPT]
    environ = {"PATH": os.environ["PATH"], "HOME": str(folder), "TMPDIR": str(folder)}
    subprocess.run(command, cwd=folder, env=environ, check=True, timeout=240)
    return folder


# One test, so that Inspect runs once however the tests are spread over workers.
def test_real_logs(logs):
    def log(name):
        return read_as("inspect", logs / name)

    figures = json.loads((logs / "figures.json").read_text())
    for name in figures.keys() - {"no_samples.eval", "stopped.eval", "max.eval"}:
        results = log(name)
        assert {one.name: one.stated for one in results.scorers} == figures[name]
        assert {one: mean(results, one) for one in figures[name]} == pytest.approx(figures[name])
        assert results.is_finished
        assert bool(results.selection) == (name == "picked.eval")

    for results in (log("scorers.eval"), log("scorers.json")):
        assert [one.name for one in results.scorers if one.is_plain] == ["match", "match1"]
        assert {(one.input_tokens, one.output_tokens) for one in results.samples} == {(7, 3)}
        assert len({one.group_id for one in results.samples}) == 2
        assert (results.n_planned_cases, results.n_planned_replicates) == (4, 2)
        assert values(results, "every_value").count(None) == 1

    reduced = log("max.eval")
    assert (reduced.scorers[0].stated, mean(reduced, "first_epoch")) == (1, 0.5)
    assert mean(reduced, "first_epoch.max") == 1
    assert log("limit.eval").n_planned_cases == 2
    assert not log("edited.eval").scorers[0].is_plain
    assert [one.id for one in log("sample_error.eval").samples if one.error] == ["3"]

    stopped, killed = log("stopped.eval"), log("killed.eval")
    assert (stopped.is_finished, stopped.n_planned_cases) == (False, 4)
    assert values(stopped, "match")[:3] == [True, True, None]
    assert (killed.is_finished, killed.n_planned_cases, len(killed.samples)) == (False, 2, 1)

    first, second = ([(x.id, x.input) for x in log(f"shuffled{n}.eval").samples] for n in (1, 2))
    assert first != second
    assert dict(first) == dict(second)

    with pytest.raises(ConfigError, match="no samples"):
        log("no_samples.eval")
