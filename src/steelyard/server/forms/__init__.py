"""Forms that are made from schemas, so that a plugin needs no page of its own."""
