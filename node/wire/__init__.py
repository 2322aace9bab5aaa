"""Requests and replies, shared by the client and the node."""
