"""`memorist erase`."""

from typing import TYPE_CHECKING

import typer

from memorist.cli.common import (
    UserOption,
    YesOption,
    confirm_action,
    print_notice,
    print_output,
    run_with_account,
)

if TYPE_CHECKING:
    from memorist.memory.account import Account

app = typer.Typer()


@app.command("erase")
def erase_user(user: UserOption = None, yes: YesOption = False) -> None:
    """Remove a user with all their conversations, facts, measurements and keys."""
    from memorist.memory import forgetting
    from memorist.store.messages import count_messages

    async def count_user_messages(account: "Account") -> tuple[str, int]:
        async with account.db.connection() as conn:
            return account.user_id, await count_messages(conn, account.user_id)

    user_id, message_count = run_with_account(user, count_user_messages)
    if not confirm_action(
        f"Erase {user_id}, with {message_count:,} messages and all else of theirs?", yes
    ):
        print_notice("Nothing was erased.")
        raise typer.Exit(1)
    run_with_account(user, forgetting.erase_user)
    print_output(f"Erased {user_id}, with {message_count:,} messages.")
