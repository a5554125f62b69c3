"""The files that `steelyard init translation` writes."""
