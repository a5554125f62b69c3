"""A folder for the `PYTHONPATH` of the processes that a traced function starts."""
