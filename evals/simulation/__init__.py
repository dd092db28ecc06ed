"""A simulated user that tests the agent's memory with scripted scenarios."""
