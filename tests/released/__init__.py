"""The two promises of docs/compatibility.md: documented names keep working, and what a release stored opens whole.

These tests reach askonce as a user does, so moving or renaming an internal module needs no change here. They do not
pin what is free to change: the names of checks, reasons, thresholds, and which rewordings hit.
"""
