"""JSON schemas for a model's constrained output."""

from typing import Any


def build_object_schema(**properties: Any) -> dict[str, Any]:
    """Return the schema of an object in which all `properties` are required."""
    return {"type": "object", "properties": properties, "required": list(properties)}
