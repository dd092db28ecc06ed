"""Evals of recall on long histories: evidence, answers, relevance and scale."""
