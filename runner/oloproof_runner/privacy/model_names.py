"""Model names in the form that is stored. They leave the machine, whatever `egress:` lists."""

import re
from typing import TYPE_CHECKING

from oloproof_runner.values import jsontext

if TYPE_CHECKING:
    from oloproof_runner.privacy.secrets import Secrets

_MODEL_NAME = re.compile(r"[\w./:@+=,()\\-]{1,200}", re.ASCII)


def plain_model_name(name: str) -> str:
    """Return the name, or its digest if it could hold content."""
    return name if _MODEL_NAME.fullmatch(name) else jsontext.digest(name)[:23]


def safe_model_name(reported: object, secrets: "Secrets") -> str:
    """Like `plain_model_name`, for what a reply reports. Empty if that is no name."""
    if not isinstance(reported, str) or not reported:
        return ""
    # A digest of the secret itself would let a reader confirm a guess at it.
    return plain_model_name(secrets.scrub(reported))
