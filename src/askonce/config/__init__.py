"""Settings, and the files and variables they come from."""
