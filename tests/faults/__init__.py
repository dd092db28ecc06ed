"""The seeded fault test. `python -m tests.faults --help` runs it at any size."""
