"""Consolidates a conversation's messages into its summary and the user's facts."""
