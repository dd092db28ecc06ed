"""Checks each component of an installation, without downloading a model."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial

from memorist.core.errors import MemoristError, ModelError, SetupError
from memorist.core.settings import Settings, get_fingerprint_keys
from memorist.core.text import format_count
from memorist.memory.fingerprints import Fingerprinter
from memorist.models.embeddings import Embedder
from memorist.models.ollama import open_ollama
from memorist.models.presets import PRESETS, ModelRole, is_hosted
from memorist.store import agents, forgetting, model_checks, upkeep
from memorist.store.database import open_database
from memorist.store.migrate import fetch_versions
from memorist.store.postgres import purge


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    ok: bool
    detail: str


async def run_checks(settings: Settings) -> list[Check]:
    """Omit a check whose dependency failed, and Ollama's if no model needs it."""
    database_check = await _run_check("database", _check_database, settings)
    checks = [database_check]
    chat_models = {"chat model": settings.model}
    if settings.summary_model:
        chat_models["summary model"] = settings.summary_model
    if database_check.ok:
        async with (await open_database(settings)).connection() as conn:
            stored_agents = await agents.list_agents(conn)
        chat_models |= {f"{each.name}'s model": each.model for each in stored_agents if each.model}

    is_ollama_up = False
    if not all(map(is_hosted, [settings.embed_model, *chat_models.values()])):
        checks.append(await _run_check("Ollama", _check_ollama, settings))
        is_ollama_up = checks[-1].ok
    if is_ollama_up or is_hosted(settings.embed_model):
        checks.append(await _run_check("embedder", _check_embedder, settings))
    for label, name in chat_models.items():
        if is_ollama_up or is_hosted(name):
            checks.append(await _run_check(label, partial(_check_chat_model, name), settings))
    if database_check.ok:
        checks.append(await _run_check("upkeep", _check_upkeep, settings))
        names = [settings.summary_model] if settings.summary_model else list(chat_models.values())
        checks.append(await _run_check("facts", partial(_check_fact_models, names), settings))
        checks.append(await _run_check("forgetting", _check_forgetting, settings))
    return checks


async def _run_check(
    name: str, probe: Callable[[Settings], Awaitable[str]], settings: Settings
) -> Check:
    try:
        return Check(name, True, await probe(settings))
    except MemoristError as error:
        return Check(name, False, str(error))


async def _check_database(settings: Settings) -> str:
    async with (await open_database(settings)).connection() as conn:
        postgres, pgvector = await fetch_versions(conn)
    location = "external" if settings.database_url else f"in {settings.postgres_directory}"
    return f"Postgres {postgres} with pgvector {pgvector}, {location}"


async def _check_ollama(settings: Settings) -> str:
    ollama = await open_ollama(settings)
    return f"version {await ollama.get_version()}"


async def _check_chat_model(name: str | None, settings: Settings) -> str:
    name = name or _get_preset_model(settings, "chat")
    if is_hosted(name):
        return f"{name}, which is hosted and was not contacted"
    info = await (await open_ollama(settings)).get_model_info(name.removeprefix("ollama/"))
    tools = "native" if "tools" in info.capabilities else "schema-constrained"
    return f"{name}, context {info.context_tokens or 'unknown'}, {tools} tool calls"


async def _check_embedder(settings: Settings) -> str:
    name = settings.embed_model or _get_preset_model(settings, "embed")
    [vector] = await Embedder(settings.model_copy(update={"embed_model": name})).embed_queries(
        ["test"]
    )
    return f"{name}, {len(vector)} dimensions"


async def _check_upkeep(settings: Settings) -> str:
    async with (await open_database(settings)).connection() as conn:
        due = await upkeep.fetch_due_jobs(conn)
    pending = f"{format_count(len(due), 'conversation')} pending"
    if errors := [job.error for job in due if job.error]:
        raise ModelError(
            f"{pending}, {len(errors)} failed: {errors[-1]} `memorist summarize` retries now."
        )
    return pending


async def _check_forgetting(settings: Settings) -> str:
    async with (await open_database(settings)).connection() as conn:
        counts = await forgetting.count_fingerprints_by_key(conn)
    keys = get_fingerprint_keys(settings)
    if settings.database_url:
        detail = "the operator purges an external Postgres's files"
    elif pending_since := purge.get_pending_since(settings):
        time = f"{pending_since.astimezone(settings.zone):%Y-%m-%d %H:%M}"
        detail = f"a purge is pending since {time}, and `memorist db stop` runs it now"
    else:
        detail = "no purge is pending"
    if unverifiable_count := sum(
        count for user, key_id, count in counts if not Fingerprinter(keys, user).can_verify(key_id)
    ):
        raise SetupError(
            f"The key of {format_count(unverifiable_count, 'fingerprint')} is missing, so a "
            f"changed file can restore forgotten text. Add it to `fingerprint_key`; {detail}."
        )
    return detail


async def _check_fact_models(names: Sequence[str | None], settings: Settings) -> str:
    """Report the stored result of each upkeep model's check, which runs at its first upkeep."""
    default_name = PRESETS[settings.preset]["chat"] if settings.preset in PRESETS else ""
    results = {}
    async with (await open_database(settings)).connection() as conn:
        for name in {(name or default_name).removeprefix("ollama/") for name in names}:
            results[name] = await model_checks.fetch_result(conn, name)
    if failed_names := sorted(name for name, passed in results.items() if passed is False):
        raise ModelError(
            f"{', '.join(failed_names)} misjudges facts, so its facts are unverified and stay out "
            "of the profile. Set MEMORIST_SUMMARY_MODEL to a larger model, then run "
            "`memorist summarize --rebuild`."
        )
    return "the model passed its check" if any(results.values()) else "no model is checked yet"


def _get_preset_model(settings: Settings, role: ModelRole) -> str:
    if settings.preset not in PRESETS:
        raise SetupError("No models are set up yet. Run `memorist setup`.")
    return PRESETS[settings.preset][role]
