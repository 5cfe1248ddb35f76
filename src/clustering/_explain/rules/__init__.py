"""Rules that a person can read and a database can run, and that label rows as a model does."""
