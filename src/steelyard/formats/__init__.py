"""Pure text formats that both the engine and the plugins read: YAML, templates, JSON paths."""
