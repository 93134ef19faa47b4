"""Reading the tabular files that users bring."""
