"""Date parsing: `timestamps` for values in files, and `periods` for dates in words."""
