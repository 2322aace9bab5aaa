"""The `lastdb` command."""
