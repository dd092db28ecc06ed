"""Memorist's exceptions. A message is one line: the cause, then the remedy."""


class MemoristError(Exception):
    """The base class of Memorist's exceptions."""


class InvalidInput(MemoristError, ValueError):
    """An argument, setting or file is invalid. Nothing was changed."""


class TooLarge(InvalidInput):
    """The input exceeds a limit or the model's context."""


class NotFound(MemoristError, LookupError):
    """The record does not exist, or belongs to another user."""


class Forbidden(MemoristError):
    """The API key does not permit the request."""


class Conflict(MemoristError):
    """The operation conflicts with stored data, or with a concurrent change."""


class SetupError(MemoristError):
    """A program or a model could not be installed or started."""


class StorageError(MemoristError):
    """Postgres is unreachable, misconfigured or incompatible."""


class ModelError(MemoristError):
    """A model is unreachable, missing or timed out, or its response is invalid."""
