"""The files that `steelyard init agent` writes."""
