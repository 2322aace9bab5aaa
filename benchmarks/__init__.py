"""lastdb beside its peers, on the same seeded data. Run `make bench`."""
