"""What production has sent, and what was made of it."""
