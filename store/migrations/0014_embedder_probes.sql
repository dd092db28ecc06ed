-- The linear probes that each embedder gives for the built-in examples with this checksum.
ALTER TABLE embedder_scales ADD examples_checksum integer, ADD probes bytea;
