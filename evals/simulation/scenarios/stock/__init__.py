"""The value pools, personas, small talk and history that all scenarios share."""
