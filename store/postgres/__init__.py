"""Process management for the embedded Postgres server."""
