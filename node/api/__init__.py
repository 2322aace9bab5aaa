"""One function for each operation, and the HTTP routes over them."""
