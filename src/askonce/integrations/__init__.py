"""Front ends for other libraries. Each needs its own extra."""
