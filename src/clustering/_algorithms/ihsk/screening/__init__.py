"""Which columns are worth searching, and whether the table has clusters at all."""
