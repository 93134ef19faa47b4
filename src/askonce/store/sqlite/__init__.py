"""The default store: one SQLite database, and flat vector indexes derived from it."""
