"""Chat and embedding clients, and Ollama's set-up."""
