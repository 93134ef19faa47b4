"""Measuring the cache on labelled pairs and on logs."""
