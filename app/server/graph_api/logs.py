"""Redacts the graph servers' logs, whose queries and error texts can quote a message."""

import logging
import sys

from memorist.server.launch import configure_logging
from memorist.server.problems import format_redacted_traceback

_SERVER_LOGGERS = ("aegra", "app.", "langgraph", "sqlalchemy")
_ACCESS_LOGGERS = ("app.access_logs", "langgraph_api.server")


def configure_redacted_logging() -> None:
    configure_logging()
    for handler in logging.getLogger().handlers:
        handler.addFilter(_redact_record)


def _redact_record(record: logging.LogRecord) -> bool:
    """Replace a graph server's message with its logger and traceback. Keep only warnings."""
    if not (record.name.startswith(_SERVER_LOGGERS) or isinstance(record.msg, dict)):
        return True
    error = sys.exception()
    record.msg = f"{record.name} reported a problem." + (
        f"\n{format_redacted_traceback(error)}" if error else ""
    )
    record.args, record.exc_info, record.stack_info = (), None, None
    return record.levelno >= logging.WARNING and record.name not in _ACCESS_LOGGERS
