"""Statistics of columns that several algorithms need."""
