"""Simplifies a profile's JSON schema, and coerces and merges partial values under it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

Schema = dict[str, Any]

MAX_DEPTH = 4
_EMPTY_VALUES: tuple[Any, ...] = (None, "", [], {})


def simplify_schema(schema: Any, root: Schema | None = None, depth: float = 0) -> Schema:
    """Return `schema` for a prompt: references resolved, and no field required."""
    root = root or schema
    if not isinstance(schema, dict) or depth > MAX_DEPTH:
        return {}
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return simplify_schema(root.get("$defs", {}).get(name), root, depth + 0.5)
    choices = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf") or []
    choice = next((c for c in choices if c.get("type") != "null"), None)
    simplified = simplify_schema(choice, root, depth) if choice else {}
    simplified |= {key: schema[key] for key in ("type", "enum", "description") if key in schema}
    if isinstance(simplified.get("type"), list):
        simplified["type"] = next(
            (json_type for json_type in simplified["type"] if json_type != "null"), "string"
        )
    if "items" in schema:
        simplified["items"] = simplify_schema(schema["items"], root, depth + 1)
    if "properties" in schema:
        simplified["type"] = "object"
        simplified["properties"] = {
            name: simplify_schema(inner, root, depth + 1)
            for name, inner in schema["properties"].items()
        }
    return simplified


def coerce_to_schema(
    value: Any,
    schema: Schema,
    is_supported: Callable[[str], bool] = lambda text: True,
    depth: int = 0,
) -> Any:
    """Return `value` without nulls, type mismatches and text failing `is_supported`, or None."""
    json_type = schema.get("type")
    if value in _EMPTY_VALUES or depth > MAX_DEPTH:
        return None
    if "enum" in schema:
        return next((c for c in schema["enum"] if str(c).lower() == str(value).lower()), None)
    if json_type == "array" or (json_type is None and isinstance(value, list)):
        inputs = value if isinstance(value, list) else [value]
        items = (
            coerce_to_schema(item, schema.get("items", {}), is_supported, depth + 1)
            for item in inputs
        )
        return [item for item in items if item is not None] or None
    if isinstance(value, dict):
        if json_type not in (None, "object"):
            return None
        properties = schema.get("properties") or {name: {} for name in value}
        inner = {
            k: coerce_to_schema(value.get(k), properties[k], is_supported, depth + 1)
            for k in properties
        }
        return {name: item for name, item in inner.items() if item is not None} or None
    if isinstance(value, bool):
        return value if json_type in (None, "boolean") else None
    if (
        isinstance(value, list)
        or json_type in ("object", "boolean")
        or not is_supported(str(value))
    ):
        return None
    return _coerce_scalar(value, json_type)


def merge_values(values: Sequence[Any]) -> Any:
    """Merge `values` in order: objects deeply, lists by union, scalars by the last non-null."""
    inputs = [value for value in values if value is not None]
    last = inputs[-1] if inputs else None
    if not isinstance(last, dict | list):
        return last
    same_type = list(takewhile(lambda value: type(value) is type(last), reversed(inputs)))[::-1]
    if isinstance(last, list):
        return list({str(item).casefold(): item for items in same_type for item in items}.values())
    by_name = defaultdict(list)
    for value in same_type:
        for name, item in value.items():
            by_name[name].append(item)
    return {name: merge_values(items) for name, items in by_name.items()}


def replace_single_value(part: dict[str, Any], value: str) -> dict[str, Any]:
    """Return `part` with its only leaf replaced by `value`, or {} if it has several."""
    if len(part) != 1:
        return {}
    [(name, old)] = part.items()
    if isinstance(old, dict):
        return {name: inner} if (inner := replace_single_value(old, value)) else {}
    return {name: [value] if isinstance(old, list) else value}


def _coerce_scalar(value: str | float, json_type: str | None) -> Any:
    if json_type not in ("integer", "number"):
        return str(value) if json_type else value
    try:
        number = float(value)
    except ValueError:
        return None
    if number.is_integer():
        return int(number)
    return number if json_type == "number" and abs(number) < float("inf") else None
