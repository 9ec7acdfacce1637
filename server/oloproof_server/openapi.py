"""A service's OpenAPI document, from the models that its routes take and give."""

import inspect
import re
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import JsonSchemaMode

from oloproof_server.routes import Route, Service
from oloproof_server.wire import JSON, JSON_LINES, ErrorBody, own_version

_BODY_FAULTS = {
    400: "The body cannot be decoded.",
    413: "The body is larger than the limit.",
    415: "The Content-Type is not supported.",
    422: "The body is invalid.",
}


def describe(service: Service, routes: list[Route], *, has_token: bool) -> dict[str, Any]:
    used: set[tuple[Any, JsonSchemaMode]] = {(ErrorBody, "serialization")}
    used |= {(route.gives, "serialization") for route in routes}
    used |= {(route.takes, "validation") for route in routes if route.takes}
    schemas, shared = TypeAdapter.json_schemas(
        [(kind, mode, TypeAdapter(kind)) for kind, mode in used],
        ref_template="#/components/schemas/{model}",
    )
    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas)
    return {
        "openapi": "3.1.0",
        "info": {
            "title": f"oloproof {service.name}",
            "version": own_version(),
            "description": inspect.getdoc(service),
        },
        "paths": paths,
        "security": [{"token": []}] if has_token else [],
        "components": {
            "schemas": shared["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: Route, schemas: dict[tuple[Any, JsonSchemaMode], Any]) -> dict[str, Any]:
    faults = {403: "The request came from a web page, or by a name that is not loopback."}
    faults |= {} if route.public else {401: "The token is missing or wrong."}
    faults |= {} if route.while_draining else {503: "The service is stopping."}
    faults |= _BODY_FAULTS if route.takes or route.takes_media else {}
    faults |= {500: "Internal error.", **route.faults}
    given = schemas[route.gives, "serialization"]
    # OpenAPI 3.1 has no keyword for the lines of a stream.
    content = {JSON_LINES: {"x-itemSchema": given}} if route.streams else {JSON: {"schema": given}}
    fault = {JSON: {"schema": schemas[ErrorBody, "serialization"]}}
    operation: dict[str, Any] = {
        "operationId": route.handler.__name__,
        "description": inspect.getdoc(route.handler),
        "parameters": [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
            for name in re.findall(r"\{(\w+)\}", route.path)
        ],
        "responses": {
            str(route.status): {"description": "Done.", "content": content},
            **{str(s): {"description": faults[s], "content": fault} for s in sorted(faults)},
        },
    }
    if route.takes:
        taken = {JSON: {"schema": schemas[route.takes, "validation"]}}
        operation["requestBody"] = {"required": True, "content": taken}
    elif route.takes_media:
        operation["requestBody"] = {"required": True, "content": {route.takes_media: {}}}
    return operation | ({"security": []} if route.public else {})
