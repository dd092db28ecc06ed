"""Reads a message, with line editing and history."""

from prompt_toolkit import PromptSession
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings

from memorist.memory.account import Account
from memorist.store import messages

_HISTORY_LINES = 200


async def read_message(account: Account, failed_messages: list[str]) -> str | None:
    """Prompt for a message and return it, or None on end of input.

    The history is the transcript plus `failed_messages`, so no history file escapes forgetting.
    """
    async with account.db.connection() as conn:
        input_history = await messages.fetch_input_history(conn, account.user_id, _HISTORY_LINES)
    key_bindings = KeyBindings()
    key_bindings.add("escape", "enter")(
        lambda event: event.current_buffer.newline(copy_margin=False)
    )
    prompt: PromptSession[str] = PromptSession(
        history=InMemoryHistory(input_history[::-1] + failed_messages), key_bindings=key_bindings
    )
    try:
        return await prompt.prompt_async([("bold", "> ")])
    except KeyboardInterrupt:
        return ""
    except EOFError:
        return None
