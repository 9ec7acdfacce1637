"""Decodes the escapes and encodings in a text, since a model may quote its decoded form."""

import base64
import contextlib
import html
import re
import sys
import unicodedata
from urllib.parse import unquote

_JSON_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[bfnrt])?")
_CODE_ESCAPE = re.compile(
    r"(?<!\\)\\+(?:u\{([0-9a-fA-F]{1,6})\}|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|x([0-9a-fA-F]{2})"
    r"|([0-3][0-7]{2}))"
)
# `html.unescape` raises on a number of thousands of digits.
_LONG_REFERENCE = re.compile(r"&#0*(\d{1,8})\d*")
_TAG = re.compile(r"</?[A-Za-z!][^<>]*>")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{12,}")
_HEX = re.compile(r"(?:[0-9a-fA-F]{2}){8,}")
_MAX_LAYERS = 4


def decoded_forms(text: str) -> set[str]:
    """Return the text as JSON alone decodes it, and with each further layer of escapes undone."""
    layers = [text]
    while len(layers) <= _MAX_LAYERS and (decoded := _decoded(layers[-1])) != layers[-1]:
        layers.append(decoded)
    plain = {_without_json_escapes(layer) for layer in layers}
    rendered = {_TAG.sub("", one) for one in plain}
    return plain | rendered | {_without_json_escapes(_decode_binary(one)) for one in plain}


def _without_json_escapes(text: str) -> str:
    return _JSON_ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else " ", text)


def _decoded(text: str) -> str:
    text = _CODE_ESCAPE.sub(_character, text)
    text = unquote(html.unescape(_LONG_REFERENCE.sub(r"&#\1", text)))
    # NFKC turns full-width and mathematical letters into plain ones.
    return unicodedata.normalize("NFKC", text)


def _character(found: re.Match[str]) -> str:
    code = int(found[5], 8) if found[5] else int(found[found.lastindex or 0], 16)
    return chr(min(code, sys.maxunicode))


def _decode_binary(text: str) -> str:
    """Replace each run of Base64 or hex digits that encodes UTF-8 text with that text."""

    def decode_run(found: re.Match[str]) -> str:
        run = found[0]
        with contextlib.suppress(ValueError):
            raw = bytes.fromhex(run) if _HEX.fullmatch(run) else base64.b64decode(f"{run}==", "-_")
            return raw.decode()
        return run

    return _BASE64.sub(decode_run, text)
