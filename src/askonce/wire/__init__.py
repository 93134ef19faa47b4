"""The providers' wire formats: one module for each API."""
