"""Scenarios, scorers, benchmarks and reports."""
