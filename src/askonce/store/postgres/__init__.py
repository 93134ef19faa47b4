"""The shared store: PostgreSQL with pgvector."""
