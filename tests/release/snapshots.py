"""Reads an installation through public interfaces only, so that any release can run it."""

EMBEDDING_DIMENSIONS = 96


def read_user_data(client):
    """Return the HTTP API's responses for all data of the user whose key `client` sends."""

    def get_json(path):
        return client.get(f"/api/{path}").raise_for_status().json()

    listing = get_json("conversations")
    conversations = listing["conversations"] if isinstance(listing, dict) else listing
    return {
        "conversations": {item["session_id"]: item for item in conversations},
        "transcripts": {
            item["session_id"]: get_json(f"conversations/{item['id']}") for item in conversations
        },
        "facts": get_json("facts?history=true"),
        "profile": get_json("profile"),
        "weight": get_json("measurements/weight"),
    }


def list_commands(command, path="memorist"):
    """Return the options of a Click command and of its subcommands, by command path."""
    options = [name for item in command.params for name in (*item.opts, *item.secondary_opts)]
    commands = {path: sorted(name for name in options if name.startswith("-"))}
    for name, subcommand in getattr(command, "commands", {}).items():
        commands |= list_commands(subcommand, f"{path} {name}")
    return commands


def list_routes(openapi):
    """Return the parameters, request fields and response fields of each OpenAPI operation."""

    def list_fields(node, prefix):
        if isinstance(node, list):
            return [field for item in node for field in list_fields(item, prefix)]
        if not isinstance(node, dict):
            return []
        if "$ref" in node:
            return list_fields(
                openapi["components"]["schemas"][node["$ref"].split("/")[-1]], prefix
            )
        if "properties" not in node:
            return list_fields(list(node.values()), prefix)
        return [
            field
            for name, schema in node["properties"].items()
            for field in list_fields(schema, f"{prefix}.{name}") or [f"{prefix}.{name}"]
        ]

    routes = {}
    for path, operations in openapi["paths"].items():
        for method, operation in operations.items():
            successes = [body for code, body in operation["responses"].items() if code < "300"]
            fields = {
                *(f"{item['in']}.{item['name']}" for item in operation.get("parameters", [])),
                *list_fields(operation.get("requestBody"), "request"),
                *list_fields(successes, "response"),
            }
            routes[f"{method.upper()} {path}"] = sorted(fields)
    return routes
