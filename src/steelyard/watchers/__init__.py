"""What a trigger watches."""
