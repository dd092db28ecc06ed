"""Imports chat history: the native format, and ChatGPT, Claude and Memorist exports."""

from memorist.memory.importers.entries import ImportReport
from memorist.memory.importers.pipeline import import_file, import_messages

__all__ = ["ImportReport", "import_file", "import_messages"]
