"""Reading the tables and logs that users bring."""
