"""Policies, their cadence, and the sweep that enforces them."""
