"""Policies, and the sweep that enforces them: when it runs, by which clock, and what it reports."""
