"""The graphs, their runtime context, and the factories for graph servers."""
