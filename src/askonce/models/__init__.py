"""The local models: finding, converting and loading them, and running them."""
