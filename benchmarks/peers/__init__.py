"""What people use instead of lastdb. Each module's docstring states its settings."""
