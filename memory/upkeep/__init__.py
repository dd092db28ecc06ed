"""Schedules and runs the consolidation of conversations."""
