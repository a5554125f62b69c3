"""The pages of a project, under /p/{project}."""
