"""The Embeddings API of OpenAI and of Azure. A text's vector counts its letters."""

import base64
import re
import struct
from string import ascii_lowercase

from support.providers.azure import API_VERSIONS
from support.providers.base import KEY, RefusalError, tokens_in
from support.providers.openai import OpenAI
from support.providers.sdk_types import mismatch

REQUEST = "openai.types.embedding_create_params.EmbeddingCreateParams"
MODEL = "text-embedding-3-small"
MAX_TOKENS = 8192


class Embeddings(OpenAI):
    """`answer` may change the body of each reply."""

    path = "/embeddings"
    older = MODEL

    def __init__(self, answer=lambda body: body):
        super().__init__(answer)

    async def __call__(self, call):
        try:
            return self.answer(self._reply(call))
        except RefusalError as refusal:
            return refusal.response()

    def _reply(self, call):
        body = self.read_json(call)
        deployment = re.fullmatch("/openai/deployments/([^/]+)/embeddings", call.request.path)
        if deployment and call.request.query.get("api-version") in API_VERSIONS:
            body["model"] = deployment[1]
            if call.headers.get("api-key") != KEY:
                raise self.wrong_key("")
        else:
            self.route(call)
            self.check_key(call)
        if found := mismatch(body, REQUEST):
            raise self.malformed(found)
        if body["model"] != MODEL:
            raise self.unknown_model(body["model"])
        texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
        if not texts or not all(texts):
            raise self.invalid("'$.input' is invalid.")
        if max(map(tokens_in, texts)) > MAX_TOKENS:
            raise self.invalid(f"This model's maximum context length is {MAX_TOKENS} tokens.")
        data = [
            {"object": "embedding", "index": index, "embedding": _vector(text, body)}
            for index, text in enumerate(texts)
        ]
        usage = dict.fromkeys(("prompt_tokens", "total_tokens"), sum(map(tokens_in, texts)))
        return {"object": "list", "model": MODEL, "data": data, "usage": usage}


def _vector(text, body):
    counts = [float(text.count(letter)) for letter in ascii_lowercase[: body.get("dimensions")]]
    if body.get("encoding_format") == "base64":
        return base64.b64encode(struct.pack(f"<{len(counts)}f", *counts)).decode()
    return counts
