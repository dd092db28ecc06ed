"""Serves the graphs on `langgraph dev` (`studio_adapter`) and on Aegra (`aegra_adapter`)."""
