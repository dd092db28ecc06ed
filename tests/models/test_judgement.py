import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import HumanMessage

from memorist.core.errors import ModelError
from memorist.core.settings import load_settings
from memorist.models.judgement import estimate_choices, estimate_probability
from memorist.models.loading import load_model, register_model_object
from tests.support.scripted_ollama import ScriptedResponse

QUESTION = [HumanMessage("Is ice cold? Answer yes or no.")]


@pytest.fixture
async def model(ollama):
    return await load_model(load_settings())


async def test_the_probability_comes_from_one_token(model, ollama):
    ollama.script(0.7)
    assert await estimate_probability(model, QUESTION) == pytest.approx(0.7)
    [request] = ollama.chats
    assert (request["options"]["num_predict"], request["think"]) == (1, False)


async def test_spellings_of_a_choice_are_summed_and_other_tokens_ignored(model, ollama):
    tokens = {"Ch": 0.3, " changed": 0.3, "same": 0.2, "The": 0.2}
    ollama.script(ScriptedResponse("Ch", probabilities=tokens))
    probabilities = await estimate_choices(model, QUESTION, ("same", "changed"))
    assert probabilities == pytest.approx({"same": 0.25, "changed": 0.75})


async def test_a_server_without_log_probabilities_answers_with_an_enum(model, ollama):
    ollama.script(ScriptedResponse("no", probabilities={}), {"answer": "no"})
    assert await estimate_probability(model, QUESTION) == 0
    assert ollama.chats[1]["format"]["properties"]["answer"]["enum"] == ["yes", "no"]


async def test_a_provider_that_ignores_the_schema_answers_with_a_word(ollama):
    client = FakeListChatModel(responses=["Yes, it is."])
    model = await load_model(load_settings(), register_model_object(client))
    assert await estimate_probability(model, QUESTION) == 1


async def test_an_unreadable_verdict_is_none_and_a_failure_is_an_error(model, ollama):
    assert await estimate_probability(model, QUESTION) is None
    ollama.respond = lambda request: ScriptedResponse(status=500)
    with pytest.raises(ModelError):
        await estimate_probability(model, QUESTION)
