"""The mathematics: plain functions that take arrays and return a frozen result."""
