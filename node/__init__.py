"""The lastdb node: store, retention, API, daemon and client."""

__version__ = "0.2.0"
