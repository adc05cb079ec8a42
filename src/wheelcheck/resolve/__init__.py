"""From requirements to wheels: indexes, the resolver, downloads."""
