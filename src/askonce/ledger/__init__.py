"""What calls cost, and what the cache saved."""
