"""The Python client. It talks to the daemon when one runs, and otherwise opens the home itself."""

from node.client.methods import Client

__all__ = ["Client"]
