"""Miners: plugins that find issues and give no score."""
