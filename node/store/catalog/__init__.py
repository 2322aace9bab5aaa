"""What the store holds beside rows: schemas, policies, pins, the audit and the list of chunk files."""
