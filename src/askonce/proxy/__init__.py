"""`askonce serve`: the gateway as an HTTP server."""
