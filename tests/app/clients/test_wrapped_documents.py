"""Clients put a document into the user's or the system message. It must not become their words."""

import base64

import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

from memorist.server.openai.wrapped_documents import unwrap_documents
from tests.support.openai_client import build_user_message

CV = "My name is Priya Nair.\nI live in Pune."
WORDS = "Is this applicant a good fit?"
SOURCES = (
    f'<context>\n<source id="1" name="cv.txt" resource-type="file">{CV}</source>\n</context>\n'
)
REFERENCES = '<attached_files>\n<file type="file" id="7" name="cv.txt"/>\n</attached_files>\n\n'
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n pixels").decode()


@pytest.mark.parametrize(
    ("text", "name", "template"),
    [
        (f"<context>{CV}</context> {WORDS}", "context", ""),
        (
            f"Cite chaque <source>.\n{SOURCES}\n{REFERENCES}{WORDS}",
            "cv.txt",
            "Cite chaque <source>.",
        ),
        (f"{SOURCES}Be brief.\n<user_query>\n{WORDS}\n</user_query>", "cv.txt", "Be brief."),
        (f'{WORDS}\n<file_content path="a&amp;b.md">\n{CV}\n</file_content>', "a&b.md", ""),
        (f'<documents>\n<document title="CV">{CV}</document>\n</documents>\n{WORDS}', "CV", ""),
    ],
)
def test_a_wrapped_document_is_separated_from_the_users_words(text, name, template):
    unwrapped = unwrap_documents(text)
    assert (unwrapped.text, unwrapped.template) == (WORDS, template)
    assert [(item.name, item.content) for item in unwrapped.attachments] == [(name, CV)]


@pytest.mark.parametrize(
    "text",
    [
        "What does <context>this</context> mean in XML?",
        "Why does this fail?\n```xml\n<context>\n  <bean/>\n</context>\n```",
        "<context>\nis never closed",
        "<source>1.8</source>\n<div>\nHello\n</div>",
    ],
)
def test_markup_that_the_user_asks_about_stays_in_the_message(text):
    assert (unwrap_documents(text).text, unwrap_documents(text).attachments) == (text, [])


@given(st.lists(st.sampled_from(["</context>", "<context>", "</source>", "```", "\n", "Pune"])))
def test_no_document_can_escape_into_the_users_words(parts):
    assert unwrap_documents(SOURCES.replace(CV, "".join(parts)) + WORDS).text == WORDS


def test_many_sources_stay_within_the_attachment_limit():
    sources = "\n".join(f'<source name="{n}.md">Text {n}.</source>' for n in range(50))
    attachments = unwrap_documents(f"<context>\n{sources}\n</context>\n{WORDS}").attachments
    assert len(attachments) <= 10 and "49.md:\nText 49." in attachments[-1].content


@pytest.mark.parametrize("role", ["user", "system"])
def test_a_document_that_is_resent_with_each_message_is_one_attachment(complete, ollama, sql, role):
    def send_messages(*history, text):
        if role == "user":
            return complete([*history, build_user_message(f"Use this.\n{SOURCES}\n{text}")])
        system = {"role": "system", "content": f"Use this.\n{SOURCES}"}
        return complete([system, *history, build_user_message(text)])

    send_messages(text=REFERENCES + WORDS)
    history = [build_user_message(REFERENCES + WORDS), {"role": "assistant", "content": "Noted."}]
    send_messages(*history, text="And the city?")

    assert (
        ollama.prompt().count(CV) == 1 and "Use this." in ollama.chats[-1]["messages"][0]["content"]
    )
    assert sql(
        "SELECT role, name, content FROM messages WHERE role <> 'assistant' ORDER BY id"
    ) == [
        ("user", None, WORDS),
        ("attachment", "cv.txt", CV),
        ("user", None, "And the city?"),
    ]


def test_a_forgotten_document_is_not_stored_again_when_it_is_resent(
    server, client, complete, ollama, dump, sql
):
    complete([build_user_message(SOURCES + WORDS)])
    [(message_id,)] = sql("SELECT id FROM messages WHERE role = 'user'")
    response = server.client(client.api_key).post("/api/forget", json={"message_id": message_id})
    response.raise_for_status()
    history = [build_user_message(WORDS), {"role": "assistant", "content": "Noted."}]
    complete([*history, build_user_message(f"{SOURCES}Next topic")])
    assert "Next topic" in ollama.prompt() and "pune" not in dump() + ollama.prompt().lower()


def test_a_document_in_a_history_from_elsewhere_is_an_attachment(complete, ollama, sql):
    reply = {"role": "assistant", "content": "Yes."}
    complete([build_user_message(SOURCES + WORDS), reply, build_user_message("And the city?")])
    assert CV in ollama.prompt()
    assert sql("SELECT role FROM messages WHERE content LIKE '%Pune%'") == [("attachment",)]


@pytest.mark.parametrize("model", ["assistant", "assistant:task"])
def test_an_image_reaches_a_model_with_vision_and_is_otherwise_refused(
    complete, ollama, sql, model
):
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}}
    messages = [build_user_message([{"type": "text", "text": "What is this?"}, image])]
    with pytest.raises(openai.BadRequestError, match="model with vision"):
        complete(messages, model)

    ollama.models["vision"] = {"capabilities": ["completion", "tools", "vision"], "context": 8192}
    sql("UPDATE agents SET model = 'vision'")
    complete(messages, model)
    assert ollama.chats[-1]["messages"][-1]["images"] == [PNG]


def test_a_file_part_without_words_is_a_turn_that_the_next_one_continues(
    complete, ollama, get_live_texts, sql
):
    file = {"filename": "cv.md", "file_data": base64.b64encode(CV.encode()).decode()}
    messages = [build_user_message([{"type": "file", "file": file}])]
    complete(messages)
    complete([*messages, {"role": "assistant", "content": "Noted."}, build_user_message(WORDS)])
    assert CV in ollama.prompt() and sql("SELECT count(*) FROM conversations") == [(1,)]
