"""Chat requests, and one call to a model through its client."""

import asyncio

from oloproof_runner.models.chat import ChatClient
from oloproof_runner.models.config import ChatModelConfig
from oloproof_runner.net.retry import AttemptTotals
from support.systems import environment_for

QUESTION = [{"role": "user", "content": "Where?"}]
TOOLS = [{"type": "function", "function": {"name": "find", "description": "Finds a city"}}]
CALL = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": '{"q": 1}'}}
CONVERSATION = [
    {"role": "system", "content": "Be brief."},
    *QUESTION,
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "Paris"},
]
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
JUDGE = {"type": "rubric_judge", "criterion": "good", "rubric_text": "Pass good answers."}


def ask(api, model, request, *, variables=None, is_users_machine=False, **options):
    async def run():
        given = api.variables if variables is None else variables
        async with environment_for(variables=given) as environment:
            environment.is_users_machine = is_users_machine
            config = ChatModelConfig(**api.options(model, **options))
            client = ChatClient(config, environment, role="system")
            return await client.send(request, AttemptTotals())

    return asyncio.run(run())
