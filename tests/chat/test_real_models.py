import pytest
from langchain_core.messages import HumanMessage
from langchain_ollama import ChatOllama

from memorist import Agent, Chat
from memorist.core.errors import ModelError, TooLarge
from memorist.core.settings import load_settings
from memorist.models.loading import load_model

pytestmark = [pytest.mark.real_models, pytest.mark.timeout(600)]


@pytest.fixture(autouse=True)
def use_real_ollama(database, real_ollama, monkeypatch):
    real_ollama.use(monkeypatch)


async def test_a_new_conversation_is_given_what_an_earlier_one_was_told(real_ollama):
    model = ChatOllama(model=real_ollama.chat, temperature=0, stop=[".", "!", "?"])
    await Chat("one", "alice", Agent(model)).invoke("I prefer dark mode")
    chat = Chat("two", "alice", Agent(model))
    assert await chat.invoke("Which mode do I prefer?")
    assert any("I prefer dark mode" in quote.text for quote in await chat.why())
    assert (await chat.usage()).output_tokens > 0


async def test_ollama_refuses_an_overlong_prompt_instead_of_cutting_it():
    model = await load_model(load_settings(), context_tokens=512)
    with pytest.raises(TooLarge):
        await model.generate_response([HumanMessage("word " * 2000)])


async def test_a_missing_model_is_named():
    with pytest.raises(ModelError, match="no model named absent"):
        await Chat(agent=Agent("absent")).invoke("Hello")
