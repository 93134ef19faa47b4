"""Durable state: entries, their graph, vectors and counters."""
