"""The systems that Memorist is compared with."""
