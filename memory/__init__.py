"""Memory: recall, consolidation, facts, records, forgetting and importers."""
