"""Deciding whether two prompts ask the same thing."""
