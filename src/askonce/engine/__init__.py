"""The one decision path under every front end."""
