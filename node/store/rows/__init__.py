"""Rows: their keys and bodies, and reading, writing, counting and erasing them."""
