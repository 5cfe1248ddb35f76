"""Rules as SQL, built from sqlglot's nodes. Importing this needs the `sql` extra."""

try:
    import sqlglot as sqlglot
except ImportError as error:
    raise ImportError('to_sql needs sqlglot. Run: pip install "clustering[sql]"') from error
