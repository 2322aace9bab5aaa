"""Each section is a function that yields table rows. Its docstring is printed as its method."""
