"""Translates a libpq connection string for asyncpg, which Aegra uses beside psycopg."""

from typing import Any
from urllib.parse import quote, urlencode

from psycopg.conninfo import conninfo_to_dict

from memorist.core.errors import SetupError
from memorist.store.server_runs import SCHEMA

# asyncpg reads these from a DSN's query. It sends `application_name` as a server setting.
_DSN_PARAMETERS = {
    *("host", "port", "dbname", "user", "password", "passfile"),
    *("sslmode", "sslcert", "sslkey", "sslrootcert", "sslcrl", "sslpassword", "sslnegotiation"),
    *("ssl_min_protocol_version", "ssl_max_protocol_version"),
    *("target_session_attrs", "krbsrvname", "gsslib", "application_name"),
}


def build_asyncpg_options(database_url: str) -> dict[str, Any]:
    """Return the arguments of `asyncpg.connect`. Raise SetupError for an unsupported parameter."""
    parameters = conninfo_to_dict(database_url)
    options: dict[str, Any] = {"server_settings": {"search_path": SCHEMA}}
    # For libpq, a connect_timeout of zero or less means no timeout.
    if (timeout := parameters.pop("connect_timeout", None)) is not None:
        options["timeout"] = float(timeout) if float(timeout) > 0 else None
    if parameters.get("sslrootcert") == "system":
        del parameters["sslrootcert"]
        options["ssl"] = True  # verify-full against the system's certificates, as in libpq
    for name in ("channel_binding", "gssencmode"):
        if parameters.get(name) in ("disable", "prefer"):
            del parameters[name]
    if unsupported := sorted(parameters.keys() - _DSN_PARAMETERS):
        raise SetupError(
            f"The graph API's Postgres driver does not support {', '.join(unsupported)}. "
            "Remove that from MEMORIST_DATABASE_URL."
        )
    return options | {"dsn": f"postgresql://?{urlencode(parameters, quote_via=quote)}"}
