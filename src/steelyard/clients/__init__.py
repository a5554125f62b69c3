"""What plugins call: HTTP, models, processes and the Python functions of users."""
