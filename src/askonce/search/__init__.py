"""Finding entries for a person or an agent: `query`, browsing and `related`."""
