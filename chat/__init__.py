"""Agent and Chat."""
