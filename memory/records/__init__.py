"""Records: typed measurements, such as weight."""

from memorist.memory.records.tracker import WEIGHT, Tracker

__all__ = ["WEIGHT", "Tracker"]
