"""What `plot` draws with. Importing this needs matplotlib."""
