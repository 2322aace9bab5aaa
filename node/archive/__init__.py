"""Archiving the rows that the sweep is about to erase. docs/architecture.md explains how each gets there once."""
