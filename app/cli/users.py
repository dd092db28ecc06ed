"""`memorist users`."""

from typing import TYPE_CHECKING, Annotated, Literal
from uuid import UUID

import typer

from memorist.cli.common import (
    JsonOption,
    print_json,
    print_notice,
    print_output,
    print_table,
    run_with_database,
)
from memorist.core.errors import Conflict, InvalidInput

if TYPE_CHECKING:
    from memorist.memory.access import NewKey
    from memorist.store.database import Database
    from memorist.store.keys import KeyKind

app = typer.Typer(help="Who may use the server, and their API keys.", no_args_is_help=True)


@app.command("add")
def add_user(
    name: str,
    admin: Annotated[bool, typer.Option("--admin", help="May change agents and users.")] = False,
    existing_memory: Annotated[
        Literal["restore", "erase"] | None,
        typer.Option(help="What becomes of the memory of a removed user with this name."),
    ] = None,
) -> None:
    """Add a user, and print their API key."""
    from memorist.core.settings import load_settings
    from memorist.memory import access, removed_users

    async def create_user(db: "Database") -> "NewKey":
        settings = load_settings()
        if not await removed_users.release_name(
            settings, name, existing_memory, keep_unmarked=True
        ):
            raise Conflict(
                f"A removed user named {name} still has a memory. Choose another name, "
                "or add --existing-memory restore or --existing-memory erase."
            )
        return await access.add_user(db, name, admin=admin)

    _print_key(run_with_database(create_user))


@app.command("key")
def add_key(
    name: str,
    label: Annotated[str, typer.Option(help="What it is for.")] = "",
    gateway: Annotated[
        bool, typer.Option("--gateway", help="A separate memory for each end user of a client.")
    ] = False,
    one_person: Annotated[
        bool, typer.Option("--one-person", help="Every end user that a client names is NAME.")
    ] = False,
) -> None:
    """Print a further key for a user."""
    from memorist.memory import access

    if gateway and one_person:
        raise InvalidInput("--gateway and --one-person exclude each other. Pass one of them.")
    kind: KeyKind = "gateway" if gateway else "one_person" if one_person else "ordinary"
    _print_key(run_with_database(lambda db: access.add_key(db, name, label, kind)))


@app.command("list")
def list_users(as_json: JsonOption = False) -> None:
    """List the users and the ids of their keys."""
    from memorist.memory import access

    users = run_with_database(access.list_users)
    if as_json:
        return print_json(users)
    rows: list[tuple[object, ...]] = []
    for user in users:
        user_columns = (user.name, "admin" if user.admin else "user")
        key_rows = [
            (*user_columns, key.id, key.kind, key.created_at.astimezone().date(), key.label)
            for key in user.keys
        ]
        rows += key_rows or [(*user_columns, "none", "", "", "")]
    return print_table(["NAME", "ROLE", "KEY ID", "KIND", "MADE", "LABEL"], rows)


@app.command("end-users")
def list_end_users(as_json: JsonOption = False) -> None:
    """List the accounts that gateway keys created. `memorist erase --user ACCOUNT` erases one."""
    from memorist.memory import end_users

    users = run_with_database(end_users.list_end_users)
    if as_json:
        return print_json(users)
    rows = [(u.user_id, u.gateway or "", u.created_at.astimezone().date(), u.name) for u in users]
    return print_table(["ACCOUNT", "GATEWAY", "MADE", "NAME"], rows)


@app.command("revoke")
def revoke_key(key_id: Annotated[UUID, typer.Argument(help="From `memorist users list`.")]) -> None:
    """Revoke a key. It stops working at once."""
    from memorist.memory import access

    run_with_database(lambda db: access.revoke_key(db, key_id))
    print_notice("Revoked.")


@app.command("admin")
def set_admin(
    name: str, off: Annotated[bool, typer.Option("--off", help="Take that back.")] = False
) -> None:
    """Make a user an admin."""
    from memorist.memory import access

    run_with_database(lambda db: access.set_admin(db, name, not off))
    print_notice(f"{name} is {'not an' if off else 'an'} admin.")


@app.command("remove")
def remove_user(name: str) -> None:
    """End a user's access, and keep their memory."""
    from memorist.memory import access

    run_with_database(lambda db: access.remove_user(db, name))
    print_notice(f"Removed {name}'s keys. Their memory stays until `memorist erase --user NAME`.")


def _print_key(new_key: "NewKey") -> None:
    print_notice(f"A key for {new_key.user}. It can't be shown again:")
    print_output(new_key.key)
