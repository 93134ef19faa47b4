"""The operator's view of the cache: a JSON API, and the static pages that read it."""
