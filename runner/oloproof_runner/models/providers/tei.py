"""The classification API of Hugging Face's Text Embeddings Inference (TEI)."""

import asyncio
from typing import TYPE_CHECKING, Any

from oloproof_runner.models.base import Provider
from oloproof_runner.net.retry import AttemptError
from oloproof_runner.privacy.model_names import safe_model_name
from oloproof_runner.privacy.secrets import Secrets
from oloproof_runner.values import jsontext
from oloproof_runner.values.dotted_paths import pick

if TYPE_CHECKING:
    from oloproof_runner.models.client import ModelClient

TEI = Provider("tei", key_optional=True)
PROVIDERS = (TEI,)


class TeiClassifier:
    """The requests to one classifier. Call its methods within `ModelClient.with_retries`."""

    def __init__(self, client: "ModelClient", secrets: Secrets) -> None:
        self._client, self._secrets = client, secrets
        self._info_lock = asyncio.Lock()
        self._served_model: str | None = None

    async def served_model(self) -> str:
        """Return the name of the server's model. The server is asked only once."""
        async with self._info_lock:
            if self._served_model is None:
                info = await self._client.request("/info")
                self._served_model = safe_model_name(pick(info, "model_id"), self._secrets)
            return self._served_model

    async def predict(self, inputs: str | list[str]) -> Any:
        """Classify a text, or a pair of premise and text. Read the reply with `score_of`."""
        # By default, the server would score only the start of a long text.
        return await self._client.request("/predict", {"inputs": inputs, "truncate": False})


def score_of(label: str, reply: Any) -> float:
    entries = reply if isinstance(reply, list) else []
    scores = [pick(entry, "score") for entry in entries if pick(entry, "label") == label]
    if len(scores) != 1 or type(scores[0]) not in (int, float) or not 0 <= scores[0] <= 1:
        found = jsontext.readable(reply)
        message = f"the reply has no single score from 0 to 1 for {label!r}: {found}"
        raise AttemptError("unreadable", message)
    return float(scores[0])
