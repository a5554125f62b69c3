"""The files that `steelyard init knowledge_base` writes."""
