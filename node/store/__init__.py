"""All SQL. Time is always an argument here."""
