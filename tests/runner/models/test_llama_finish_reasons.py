"""How a real server marks the end of a reply, in each protocol that it speaks."""

import pytest

from support.llama import KEY, llama_server
from support.systems import call_once, http

pytestmark = pytest.mark.component
QUESTION = "Name the capital of France in one short sentence."
MESSAGES = {"messages": [{"role": "user", "content": QUESTION}]}
PROMPT = f"<|im_start|>user\n{QUESTION}<|im_end|>\n<|im_start|>assistant\n"


@pytest.fixture(scope="module")
def llama():
    with llama_server() as url:
        yield url


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize(
    ("route", "body", "limit", "output_path", "delta_path"),
    [
        (
            "v1/chat/completions",
            MESSAGES,
            "max_tokens",
            "choices.0.message.content",
            "choices.0.delta.content",
        ),
        ("v1/messages", MESSAGES, "max_tokens", "content.0.text", "delta.text"),
        ("completion", {"prompt": PROMPT}, "n_predict", "content", "content"),
    ],
)
def test_a_reply_is_scored_only_if_it_fits_its_limit(
    llama, streams, route, body, limit, output_path, delta_path
):
    reading = {"stream": {"delta_path": delta_path}} if streams else {"output_path": output_path}
    options = {"headers": {"Authorization": f"Bearer {KEY}"}, "timeout_s": 300, **reading}
    body = body | {"stream": streams, "temperature": 0}
    cut, whole = (
        call_once(http(f"{llama}/{route}", body=body | {limit: n}, **options)) for n in (2, 200)
    )
    assert (cut.error_kind, cut.attempts) == ("token_limit", 1)
    assert "Paris" in whole.output
