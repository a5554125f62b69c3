"""The team server: REST routes and pages, with no logic of their own."""
