"""JSON Schemas of the two YAML files, for editors.

`python -m oloproof_runner.config.schemas [FOLDER]` writes them, by default to `schemas/`.
"""

import json
import sys
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from oloproof_runner.config.policy import PolicyFile
from oloproof_runner.config.suite_config import SuiteConfig
from oloproof_runner.config.validation import REGISTRIES


class _WithoutFieldTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _by_type(references: dict[str, Any]) -> dict[str, Any]:
    """Return a schema that selects a model by `type`.

    It uses if/then, so an editor reports errors for the named type only.
    """
    return {
        "type": "object",
        "required": ["type"],
        "properties": {"type": {"enum": list(references)}},
        "allOf": [
            {"if": {"required": ["type"], "properties": {"type": {"const": name}}}, "then": target}
            for name, target in references.items()
        ],
    }


def _schema(title: str, top: type[BaseModel]) -> dict[str, Any]:
    used = top.model_json_schema().get("$defs", {})
    registries = {base: types for base, types in REGISTRIES.items() if base.__name__ in used}
    models = [top, *(model for types in registries.values() for model in types.values())]
    references, shared = models_json_schema(
        [(model, "validation") for model in models], schema_generator=_WithoutFieldTitles
    )
    definitions = shared["$defs"]
    for base, types in registries.items():
        definitions[base.__name__] = _by_type(
            {name: references[model, "validation"] for name, model in types.items()}
        )
    body = definitions.pop(top.__name__) | {"title": title}
    return {"$schema": GenerateJsonSchema.schema_dialect, **body, "$defs": definitions}


def schema_files() -> dict[str, str]:
    """Return each schema's file name and text."""
    return {
        f"{stem}.schema.json": json.dumps(_schema(f"{stem}.yaml", top), indent=2) + "\n"
        for stem, top in (("oloproof", SuiteConfig), ("release", PolicyFile))
    }


def write_schemas(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in schema_files().items():
        (folder / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    write_schemas(Path(sys.argv[1] if len(sys.argv) > 1 else "schemas"))
