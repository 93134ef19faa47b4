"""Keys, entries, freshness and errors. Nothing here does I/O."""
