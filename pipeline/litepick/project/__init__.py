"""Sets up a project folder, and runs DVC in it."""
