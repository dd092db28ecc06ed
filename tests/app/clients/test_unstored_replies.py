import pytest

from memorist.server.openai.history_sync import ClientMessage
from memorist.server.openai.unstored_replies import is_forget_question, is_unstored_reply

# Literal texts, because clients hold histories with the released wording.
QUESTION = "This would remove 12 messages, 1 fact:\n\n- fact: A code\n\nForget all of it? (yes/no)"


@pytest.mark.parametrize(
    "text",
    [
        QUESTION,
        QUESTION.partition("code")[0],
        "Let me look.\n\n" + QUESTION.replace("\n", "\r\n"),
        "This would remove 1 summary:\n\n\nForget all of it? (yes/no)",
    ],
)
def test_a_question_is_recognized_when_truncated_prefixed_or_reformatted(text):
    message = ClientMessage("assistant", text)
    assert is_forget_question(message) and is_unstored_reply(message)
    assert not is_unstored_reply(ClientMessage("user", text))


@pytest.mark.parametrize(
    "text",
    [
        "Forgotten: 1 message, 30 facts, 2 measurements, 2 summaries.",
        "Forgotten: nothing.",
        "One moment.\n\nAll right, nothing was forgotten.",
        "I found nothing like that to forget. Try the words that you used when you told me.",
    ],
)
def test_a_final_reply_is_unstored_but_is_not_a_question(text):
    message = ClientMessage("assistant", text)
    assert is_unstored_reply(message) and not is_forget_question(message)


@pytest.mark.parametrize(
    "text",
    [
        "This would remove 3 files:\n\n- a.txt",
        "This would remove 2 messages from the queue.",
        "Forgotten: 2 messages. Shall I resend them?",
    ],
)
def test_a_models_similar_reply_is_stored(text):
    assert not is_unstored_reply(ClientMessage("assistant", text))
