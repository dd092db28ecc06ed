"""Fits attachments into the prompt: a document that is too large is reduced to excerpts."""

from collections.abc import Sequence

from memorist.core.errors import InvalidInput
from memorist.core.limits import RECALL_TOKENS
from memorist.memory.recall.documents import select_excerpts
from memorist.models.chat import ChatModel
from memorist.nodes import attachments
from memorist.nodes.attachments import Block
from memorist.nodes.context import TurnContext
from memorist.nodes.token_budget import PRUNE_TARGET, SUMMARIZE_THRESHOLD
from memorist.nodes.window import Turn


async def fit_request(current: Turn, context: TurnContext) -> Turn:
    """Return `current` with whole documents if they fit the context, and otherwise excerpts."""
    blocks = attachments.get_blocks(current.request)
    if not blocks:
        return current
    require_vision(blocks, context.model)
    budget = context.token_budget
    if budget.get_free_tokens(current) >= 0:
        return current
    free_tokens = budget.get_free_tokens(_replace_blocks(current, _hide_documents(blocks)))
    max_tokens = min(free_tokens, int(budget.window_capacity * SUMMARIZE_THRESHOLD))
    return await _select_turn_excerpts(current, current, context, max_tokens)


def require_vision(blocks: Sequence[Block], model: ChatModel) -> None:
    """Raise if `blocks` has an image that `model` can't read."""
    if not model.has_vision and not all(map(attachments.is_document, blocks)):
        raise InvalidInput(
            f"The model {model.name} can't read images. "
            "Use a model with vision, or send the message without the image."
        )


async def fit_window(window: Sequence[Turn], current: Turn, context: TurnContext) -> list[Turn]:
    """Reduce the large documents in `window` to their excerpts for `current`.

    An attachment that `current` repeats is removed, since some clients resend it every turn.
    """
    budget, current_blocks = context.token_budget, attachments.get_blocks(current.request)
    repeated = [attachments.set_spans(block, None) for block in current_blocks]
    max_tokens = min(RECALL_TOKENS, int(budget.window_capacity * PRUNE_TARGET))
    turns: list[Turn] = []
    for turn in reversed(window):
        if blocks := attachments.get_blocks(turn.request):
            blocks = [attachments.set_spans(block, None) for block in blocks]
            turn = _replace_blocks(turn, [block for block in blocks if block not in repeated])
            if turn.token_count > budget.window_capacity * SUMMARIZE_THRESHOLD:
                turn = await _select_turn_excerpts(turn, current, context, max_tokens)
        turns.append(turn)
        if blocks and sum(turn.token_count for turn in turns) > budget.context_tokens:
            return [*window[: -len(turns)], *reversed(turns)]  # The older turns will be pruned.
    return turns[::-1]


async def _select_turn_excerpts(
    turn: Turn, current: Turn, context: TurnContext, max_tokens: int
) -> Turn:
    """Return `turn` with `max_tokens` of its documents' best passages for `current`."""
    blocks = attachments.get_blocks(turn.request)
    texts = [block["text"] for block in blocks if attachments.is_document(block)]
    spans = iter(await select_excerpts(context.account, texts, current.request.text, max_tokens))
    return _replace_blocks(
        turn,
        [
            attachments.set_spans(block, next(spans)) if attachments.is_document(block) else block
            for block in blocks
        ],
    )


def _hide_documents(blocks: Sequence[Block]) -> list[Block]:
    return [attachments.set_spans(b, []) if attachments.is_document(b) else b for b in blocks]


def _replace_blocks(turn: Turn, blocks: Sequence[Block]) -> Turn:
    return Turn([attachments.replace_blocks(turn.request, blocks), *turn.messages[1:]])
