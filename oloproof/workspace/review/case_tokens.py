"""Signed, short-lived tokens that each let a browser read one case from the collector."""

from base64 import urlsafe_b64decode, urlsafe_b64encode

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import Field

from oloproof_gatekeeper.base_model import Model

LIFETIME_S = 120
DEFAULT_PORT = 4318
KEY_PATH = "/v1/review/key"
CASE_PATH = "/v1/case"
# Signed with each token, so that a signature made for another purpose is never accepted.
_PREFIX = b"oloproof-grant/1\n"


class CaseToken(Model):
    """Names one case. The reviewer can read it, so nothing in it depends on the judge's verdict."""

    project: str
    run_id: str
    criterion: str
    slot: int = Field(ge=0)
    case: str
    """The digest of the row."""
    judged: str | None
    """The digest of the row, output and artifacts that were judged, if the run recorded one."""
    expires_at: int


class CaseTokenKey(Model):
    public_key: str = Field(pattern=r"^[0-9a-f]{64}$")
    """Ed25519, in hexadecimal."""


class BadCaseTokenError(Exception):
    """The token is malformed, expired or wrongly signed."""


class ForeignCaseTokenError(BadCaseTokenError):
    """The token is well formed, but another key signed it."""


def sign(token: CaseToken, key: Ed25519PrivateKey) -> str:
    body = token.model_dump_json().encode()
    return urlsafe_b64encode(key.sign(_PREFIX + body) + body).decode()


def verify(text: str, key: Ed25519PublicKey, now: float) -> CaseToken:
    try:
        signed = urlsafe_b64decode(text)
        signature, body = signed[:64], signed[64:]
        token = CaseToken.model_validate_json(body)
        key.verify(signature, _PREFIX + body)
    except ValueError as error:
        raise BadCaseTokenError("the request has no valid case token") from error
    except InvalidSignature as error:
        raise ForeignCaseTokenError(
            "the case token is not from the workspace that this collector serves"
        ) from error
    if now >= token.expires_at:
        raise BadCaseTokenError(
            "the case token has expired; if it is new, check both machines' clocks"
        )
    return token
