"""Property tests of the parsers that we wrote. `FUZZ_EXAMPLES=20000` makes each run longer."""
