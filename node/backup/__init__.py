"""Backups to a folder or a bucket."""
