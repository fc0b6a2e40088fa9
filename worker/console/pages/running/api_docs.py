"""The API's description as a page. It is made from the OpenAPI document, and needs no script."""

import json
from collections import defaultdict
from typing import Any

from fastapi import APIRouter, Request, Response

from worker.admin.access.roles import Permission
from worker.console.backend import needs
from worker.console.rendering.templates import render

router = APIRouter()

Schema = dict[str, Any]


@router.get("/api/docs", dependencies=[needs(Permission.VIEW)])
def api_page(request: Request) -> Response:
    """Each call with its roles, its parameters and its answer."""
    document = request.app.openapi()
    calls = defaultdict(list)
    for path, methods in document["paths"].items():
        for method, call in methods.items():
            calls[call["tags"][0]].append(call | {"method": method.upper(), "path": path})
    schemas = document["components"]["schemas"]
    return render(request, "api.html", calls=calls, schemas=schemas, type_of=_type_of, base=str(request.base_url))


def _type_of(schema: Schema) -> str:
    """A JSON Schema in a few words, such as `list of StudySummary`."""
    if "$ref" in schema:
        return str(schema["$ref"].rpartition("/")[2])
    if "anyOf" in schema:
        return " or ".join(map(_type_of, schema["anyOf"]))
    if "enum" in schema:
        return ", ".join(map(json.dumps, schema["enum"]))
    if "items" in schema:
        return f"list of {_type_of(schema['items'])}"
    if isinstance(values := schema.get("additionalProperties"), dict):
        return f"object of {_type_of(values)}"
    return "file" if "contentMediaType" in schema else str(schema.get("format") or schema.get("type", "any"))
