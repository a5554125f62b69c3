"""Workers, on DBOS. Only ids cross the queue, and `steelyard run` never imports this."""
