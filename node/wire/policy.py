"""A retention policy, as programs import it."""

from node.values.policy import Settings as Settings
