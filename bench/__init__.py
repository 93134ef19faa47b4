"""Benchmarks. Run them with `make bench`; docs/benchmarks.md gives the method and the last figures."""
