"""One HTTP exchange through the cache. The proxy and the SDK transports both drive it."""
