"""`memorist bench`, which reports each figure with a baseline from the same run."""
