"""Canned replies of a judge's model, and judges run on single cases."""

import asyncio
import csv
import json

from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.evaluators.case import Case
from oloproof_runner.evaluators.registry import EVALUATOR_TYPES
from oloproof_runner.values import jsontext
from support.providers.anthropic import Anthropic, claude_message
from support.providers.base import RefusalError
from support.providers.openai import OpenAIChat, chat_completion
from support.systems import blank_execution, environment_for

PASS, FAIL = '{"pass": true, "rationale": "clear"}', '{"pass": false, "rationale": "no date"}'


class Canned(dict):
    """A reply for any key and any model, which `Server` sends only to a well-formed request."""

    def __call__(self, call):
        api = Anthropic() if call.request.path.endswith("/messages") else OpenAIChat()
        try:
            api.check_request(api.read_json(call))
        except RefusalError as refusal:
            return refusal.response()
        return dict(self)


def completion(content, model="m-1", finish_reason="stop", shares=None, **more):
    return Canned(chat_completion({"content": content}, model, finish_reason, shares) | more)


def message(text, model="c-1", stop_reason="end_turn", **more):
    return Canned(claude_message([{"type": "text", "text": text}], model, stop_reason) | more)


def probabilities(shares, model="p-1", **more):
    return completion(next(iter(shares)), model, "length", shares, **more)


def prompt_of(call):
    return call.json["messages"][0]["content"]


def part(call, title):
    lines = prompt_of(call).splitlines()
    return json.loads(lines[lines.index(f"{title}:") + 1])


def endpoint(url, **options):
    return {"provider": "openai_compatible", "model": "m", "base_url": f"{url}/v1", **options}


def rubric_judge(url, **options):
    usual = {"type": "rubric_judge", "criterion": "good", "rubric_text": "Pass good answers."}
    return usual | endpoint(url, **options)


def probability_judge(url, **options):
    usual = {"type": "probability_judge", "criterion": "good", "question": "Is it good?"}
    return usual | {"form": "yes_no", "min_probability": 0.5} | endpoint(url, **options)


def build(entry):
    return EVALUATOR_TYPES[entry["type"]](**entry)


def judge_once(entry, output="an answer", *, given="a question", artifacts=None, **environment):
    async def run():
        async with environment_for(**environment) as ready:
            prepared = await build(entry).prepare(ready)
            execution = blank_execution()
            execution.output_json = jsontext.dumps(output)
            execution.artifacts_json = artifacts and jsontext.dumps(artifacts)
            return await prepared.judge(Case.of(Scenario("0", given, "the truth"), execution))

    return asyncio.run(run())


class Provider:
    """Fails the answers in `fails`, and says that `model` served it."""

    def __init__(self):
        self.model, self.fails = "m-1", set()

    def __call__(self, call):
        return completion(
            FAIL if part(call, "Output")["answer"] in self.fails else PASS, self.model
        )


def read_sheet(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def write_sheet(path, rows, encoding="utf-8", **dialect):
    with path.open("w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
