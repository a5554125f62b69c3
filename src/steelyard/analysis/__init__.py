"""Pure statistics, comparison and the gate. Nothing here reads a file or a database."""
