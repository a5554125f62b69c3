"""The files that `steelyard init codegen` writes."""
