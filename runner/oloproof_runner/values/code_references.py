"""Validates `module:name`, the form in which a config refers to Python code."""

from typing import Annotated

from pydantic import AfterValidator


def check_reference(reference: str) -> str:
    module, _, name = reference.partition(":")
    if not module or not name or ":" in name or "/" in module or module.endswith(".py"):
        raise ValueError("write it as module:name, such as app:answer for answer() in app.py")
    return reference


Reference = Annotated[str, AfterValidator(check_reference)]
