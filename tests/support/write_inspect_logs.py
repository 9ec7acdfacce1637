"""Writes logs with the real Inspect AI, and in figures.json what its own API reads from them.

It runs in Inspect's environment, in the folder that the logs go to.
"""

import json
import shutil
import zipfile
from pathlib import Path

from inspect_ai import Epochs, Task, eval, eval_retry, task
from inspect_ai.dataset import Sample
from inspect_ai.log import ProvenanceData, edit_score, read_eval_log, write_eval_log
from inspect_ai.model import ChatMessageUser, ModelAPI, ModelOutput, ModelUsage, modelapi
from inspect_ai.scorer import (
    Score,
    ScoreEdit,
    accuracy,
    match,
    mean,
    model_graded_qa,
    scorer,
    stderr,
)
from inspect_ai.solver import generate, solver

BROKEN = set()
FIGURES = {}


@modelapi(name="scripted")
class Scripted(ModelAPI):
    """Repeats the question, or as a grader passes those that say yes."""

    async def generate(self, input, *_, **__):
        text = input[-1].text
        if text in BROKEN:
            raise RuntimeError("the model is down")
        tokens = 7
        if self.model_name == "grader":
            tokens, text = 1000, "GRADE: C" if "yes-" in text else "GRADE: I"
        output = ModelOutput.from_content(self.model_name, text)
        output.usage = ModelUsage(input_tokens=tokens, output_tokens=3, total_tokens=tokens + 3)
        return output


@scorer(metrics=[accuracy()], name="match")
def own_match():
    async def score(*_):
        return Score(value="C")

    return score


@scorer(metrics=[accuracy(), stderr(cluster="topic")])
def every_value():
    async def score(state, _):
        values = ["C", "P", "N", "Yes", "0.25", True, float("nan"), "I"]
        return Score(value=values[(state.sample_id - 1) * 2 + state.epoch - 1])

    return score


@scorer(metrics={"short": [mean()], "length": [mean()]})
def shape():
    async def score(state, _):
        length = len(state.output.completion)
        return Score(value={"short": length < 9, "length": length})

    return score


@scorer(metrics=[accuracy()])
def first_epoch():
    async def score(state, _):
        return Score(value=state.epoch == 1)

    return score


@solver
def forever():
    async def solve(state, generate):
        while True:
            state = await generate(state)

    return solve


@task
def questions(**options):
    texts = ["yes-a ok", "yes-bb ok", "no-c ok", "no-d wrong"]
    samples = [
        Sample([ChatMessageUser(content=text)], target="ok", metadata={"topic": text[0]})
        for text in texts
    ]
    return Task(samples, **{"solver": generate(), "scorer": match(), **options})


def keep(name, log):
    shutil.copy(log.location, name)
    log = read_eval_log(name)
    FIGURES[name] = {
        score.name: (score.metrics.get("accuracy") or score.metrics["mean"]).value
        for score in (log.results.scores if log.results else [])
    }
    return log


def run(name, the_task, **options):
    options |= {"log_format": name.split(".")[1], "display": "none", "log_realtime": False}
    return keep(name, eval(the_task, model="scripted/echo", **options)[0])


def main():
    graded = model_graded_qa(model="scripted/grader")
    scorers = [match(), match(location="begin"), own_match(), graded, shape(), every_value()]
    for name in ("scorers.eval", "scorers.json"):
        run(name, questions(scorer=scorers), epochs=2)
    run("max.eval", questions(scorer=first_epoch()), epochs=Epochs(2, "max"))
    run("limit.eval", questions(), limit=2)
    run("picked.eval", questions(), sample_id=[4])
    run("no_samples.eval", questions(), log_samples=False)
    run("message_limit.eval", questions(solver=forever()), message_limit=3)
    for seed in (1, 2):
        run(f"shuffled{seed}.eval", questions(), sample_shuffle=seed)
    BROKEN.add("no-c ok")
    run("sample_error.eval", questions(), fail_on_error=False)
    stopped = run("stopped.eval", questions(), max_samples=1)
    BROKEN.clear()
    log = keep("retried.eval", eval_retry(stopped, display="none", log_dir="logs")[0])
    edit_score(log, 4, "match", ScoreEdit(value="C", provenance=ProvenanceData(author="test")))
    write_eval_log(log, "logs/edited.eval")
    keep("edited.eval", read_eval_log("logs/edited.eval"))
    with zipfile.ZipFile("limit.eval") as whole, zipfile.ZipFile("killed.eval", "w") as killed:
        for name in ("_journal/start.json", "samples/1_epoch_1.json"):
            killed.writestr(name, whole.read(name))
    Path("figures.json").write_text(json.dumps(FIGURES))


if __name__ == "__main__":
    main()
