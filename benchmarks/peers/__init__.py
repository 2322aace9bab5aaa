"""What people use instead of lastdb. Each module states its settings in SETTINGS."""
