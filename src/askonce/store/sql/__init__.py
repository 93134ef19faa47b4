"""The store's logic, in the SQL that SQLite and PostgreSQL both speak."""
