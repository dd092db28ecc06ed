"""The built-in scenario files."""
