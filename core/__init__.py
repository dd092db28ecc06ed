"""Errors, events, settings, shared types, limits and single-purpose utilities."""
