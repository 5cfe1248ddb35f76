"""How each database's SQL is written. Importing this needs the `sql` extra.

A `Syntax` holds what differs between databases, as *templates*: fixed pieces of SQL in which bare
names, such as x, stand for parts. sqlglot parses a template, and the parts are put into its tree.
So a user's text is only ever a literal or an identifier, which sqlglot quotes.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cache, reduce
from typing import Any, TypeAlias

from clustering._core.types import Frozen
from clustering._formatting import one_line

try:
    from sqlglot import exp as exp
    from sqlglot import parse_one
    from sqlglot.dialects.dialect import Dialect, Dialects
    from sqlglot.generator import Generator
except ImportError as error:
    raise ImportError('to_sql needs sqlglot. Run: pip install "clustering[sql]"') from error

# A node of sqlglot's tree. Wherever one is taken, a Python number or text stands for its literal.
SQL: TypeAlias = Any

# Unicode's white space, which is no part of a level. The last is the ideographic space.
SPACES = "\t\n\v\f\r" + "".join(filter(str.isspace, map(chr, range(ord(" "), 0x3001))))
# What every database casts to the same number. It has no backslash, which some would unescape.
NUMERAL = "^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)?$"
# A longer chain of terms is cut into groups, as databases limit the depth of an expression.
MAX_CHAIN = 50


class Syntax(Frozen):
    """One dialect. An empty template means that its databases cannot do that exactly."""

    # sqlglot's name for it, and its `Dialect`, which `syntax_of` fills in.
    name: str = ""
    dialect: Any = None

    # A numeric cell as a float64, or NULL for NaN, which many databases sort above all numbers.
    number: str = "NULLIF(CAST(x AS DOUBLE), 'NaN')"
    # The same for a cell that may be a boolean, if `number` or `x = TRUE` could fail on it.
    number_or_boolean: str | None = None
    # Whether a cell has a type of number, at least if that type has fractions.
    is_number: str = ""
    # Text as a float64, or NULL if it is no number.
    parsed_number: str = f"CASE WHEN REGEXP_LIKE(x, '{NUMERAL}') THEN CAST(x AS DOUBLE) END"
    # Any cell as text, without the spaces around it. Where literals have escapes, that of the
    # vertical tab might be read as the letter v.
    text: str = f"TRIM(CAST(x AS TEXT), '{SPACES}')".replace("\v", "")
    # Text that equals only the very same characters, whatever the collation is.
    exact_text: str = "x"
    # The percent sign, for Python drivers that would take it for the start of a parameter.
    percent: str | None = None
    # In seconds: a date since 1970, one with a zone if that takes other SQL, and a duration.
    date: str = ""
    zoned_date: str | None = None
    duration: str = ""

    # A whole row of the table `source` as one value, and the columns of that value `original`.
    packed_row: str = ""
    unpacked_row: str = "original.*"
    # Equality under which NULL equals NULL, in a form that a join can look up.
    same: str = "x IS NOT DISTINCT FROM y"
    # The clause that keeps the database from copying a step's formulas into each of their uses.
    barrier: str | None = None
    # The database's limits on the columns of a SELECT, and on the characters of a query.
    max_columns: float = float("inf")
    max_length: float = float("inf")

    def __call__(self, template: str, **parts: SQL) -> SQL:
        """The template, with a copy of each part in place of its name."""

        def substitute(node: SQL) -> SQL:
            if not (isinstance(node, exp.Column) and node.name in parts):
                return node
            part = self.node(parts[node.name])
            is_operand = isinstance(node.parent, exp.Binary | exp.Predicate | exp.Neg)
            return exp.Paren(this=part) if is_operand and isinstance(part, exp.Binary) else part

        return _parsed(template, self.name).transform(substitute)

    def node(self, value: SQL) -> SQL:
        """A copy of a node, as a node can have only one parent; or the literal of a value."""
        if isinstance(value, str):
            return self._text_literal(value)
        return _float_literal(value) if isinstance(value, float) else exp.convert(value, copy=True)

    def identifier(self, name: Any) -> SQL:
        """A quoted name. Snowflake holds a plain lower-case one in upper case, unless told not."""
        text = str(name)
        is_folded = self.name == "snowflake" and re.fullmatch(r"[a-z_][a-z0-9_$]*", text)
        return exp.to_identifier(text.upper() if is_folded else text, quoted=True)

    def is_in(self, value: SQL, options: Iterable[SQL]) -> SQL:
        """value IN (options), for any number of options."""
        nodes = [self.node(option) for option in options]
        return exp.In(this=self.node(value), expressions=nodes) if nodes else exp.false()

    def case(self, branches: Iterable[tuple[SQL, SQL]], default: SQL = None, of: SQL = None) -> SQL:
        """CASE [of] WHEN … THEN … [ELSE default] END."""
        ifs = [exp.If(this=self.node(when), true=self.node(then)) for when, then in branches]
        subject, otherwise = (None if each is None else self.node(each) for each in (of, default))
        return exp.Case(this=subject, ifs=ifs, default=otherwise) if ifs else self.node(default)

    def on_one_line(self, node: SQL) -> SQL:
        """The node as finished SQL, which `write` will not spread over lines or indent."""
        text = self.node(node).sql(self.dialect, copy=False)
        return exp.Var(this=text.replace("\n", Generator.SENTINEL_LINE_BREAK))

    def write(self, node: SQL) -> str:
        """The SQL, with a line for each column or branch."""
        return node.sql(self.dialect, pretty=True, max_text_width=0)

    def _text_literal(self, text: str) -> SQL:
        if self.percent and "%" in text:
            before, _, after = text.partition("%")
            pieces = [before, self(self.percent), after]
            return chain(exp.DPipe, [self.node(piece) for piece in pieces if piece != ""])
        # Without the prefix N, SQL Server turns what its code page lacks into question marks.
        return exp.National(this=text) if self.name == "tsql" else exp.Literal.string(text)


# SQLite and MySQL cast any word to 0, so even a column of numbers is checked.
SQLITE_NUMBER = "CASE WHEN CAST(x AS NUM) = x THEN CAST(x AS REAL) END"
MYSQL_NUMERAL = f"REGEXP_INSTR(x, '{NUMERAL}') = 1"
# A 4-byte 0.7 reaches Python as the text "0.7", but would be cast to 0.699999988. So PostgreSQL and
# MySQL read a number by way of its text too.
POSTGRES_NUMBER = "NULLIF(CAST(CAST(x AS TEXT) AS DOUBLE PRECISION), 'NaN')"
POSTGRES_SPACE = r"[\s\u0085\u00a0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]"
# The types that have fractions, in SQLite, DuckDB and Spark.
TYPEOF_NUMBER = "LOWER(SUBSTRING(TYPEOF(x), 1, 4)) IN ('real', 'floa', 'doub', 'deci')"
# Without TRY_CAST, a numeral that is out of range would end the query.
TRIED_NUMBER = f"CASE WHEN REGEXP_LIKE(x, '{NUMERAL}') THEN TRY_CAST(x AS DOUBLE) END"

SPARK = Syntax(
    number_or_boolean=Syntax.number,  # Spark 4 does not compare a number with TRUE.
    is_number=TYPEOF_NUMBER,
    parsed_number=TRIED_NUMBER,
    text=r"REGEXP_REPLACE(CAST(x AS STRING), '^[\\h\\v]+|[\\h\\v]+$', '')",
    date="UNIX_MICROS(CAST(CAST(x AS TIMESTAMP_NTZ) || 'Z' AS TIMESTAMP)) / 1e6",
    zoned_date="UNIX_MICROS(CAST(x AS TIMESTAMP)) / 1e6",
    packed_row="STRUCT(source.*)",
)
# Generic SQL suits both SQLite and DuckDB, so it has SQLite's barrier and limit.
GENERIC = Syntax(
    is_number=TYPEOF_NUMBER,
    # Without regular expressions: a numeral has a digit, one point at most, and signs where due.
    parsed_number="CASE WHEN"
    " TRIM(REPLACE(REPLACE(LOWER(SUBSTRING(x, 2)), 'e-', 'e'), 'e+', 'e'), '0123456789.e') = ''"
    " AND TRIM(x, '0123456789.eE+-') = '' AND TRIM(x, '.eE+-') <> '' AND x NOT LIKE '%.%.%'"
    " THEN CAST(x AS DOUBLE) END",
    text=f"TRIM(CAST(x AS TEXT), '{SPACES}')",
    barrier="LIMIT",
    max_columns=2_000,
)
# The limits are those that each database's maker gives.
SYNTAXES = {
    "": GENERIC,
    "sqlite": replace(
        GENERIC,
        number=SQLITE_NUMBER,
        parsed_number=SQLITE_NUMBER,
        text=f"TRIM(x, CHAR({', '.join(str(ord(space)) for space in SPACES)}))",
        # Its dates are ISO text. It would round a fraction of a second, which is added afterward.
        # It would also take February 30 for a day in March, so a day must survive adding none.
        date="CASE WHEN DATE(SUBSTR(x, 1, 10), '+0 days') = SUBSTR(x, 1, 10)"
        " THEN UNIXEPOCH(SUBSTR(x, 1, 19) || LTRIM(SUBSTR(x, 20), '.0123456789'))"
        " + CAST('0' || SUBSTR(x, 20) AS REAL) END",
    ),
    "duckdb": Syntax(
        is_number=TYPEOF_NUMBER,
        text=r"REGEXP_REPLACE(CAST(x AS TEXT), '^[\s\v\x85\pZ]+|[\s\v\x85\pZ]+$', '', 'g')",
        date="EPOCH(TRY_CAST(x AS TIMESTAMP))",
        zoned_date="EPOCH(TRY_CAST(x AS TIMESTAMPTZ))",
        duration="EPOCH(CAST(x AS INTERVAL))",
        packed_row="STRUCT_PACK(*COLUMNS(source.*))",
    ),
    "postgres": Syntax(
        number=POSTGRES_NUMBER,
        number_or_boolean="CASE CAST(x AS TEXT) WHEN 'true' THEN 1 WHEN 'false' THEN 0"
        f" ELSE {POSTGRES_NUMBER} END",
        is_number="CAST(PG_TYPEOF(COALESCE(x, NULL)) AS TEXT) ~ '^(real|double|numeric)'",
        text=f"REGEXP_REPLACE(CAST(x AS TEXT), '^{POSTGRES_SPACE}+|{POSTGRES_SPACE}+$', '', 'g')",
        percent="CHR(37)",
        date="DATE_PART('epoch', CAST(x AS TIMESTAMP))",
        zoned_date="DATE_PART('epoch', CAST(x AS TIMESTAMPTZ))",
        duration="DATE_PART('epoch', CAST(x AS INTERVAL))",
        packed_row="COALESCE(source.*)",
        unpacked_row="(original).*",
        barrier="OFFSET",
        max_columns=1_664,
    ),
    "mysql": Syntax(
        # The text of a FLOAT has only six digits, and serves only if it is within a float32's
        # rounding, 2⁻²⁴. Otherwise COALESCE widens the FLOAT, or a BIT.
        number=f"CASE WHEN {MYSQL_NUMERAL} AND ABS(CAST(x AS CHAR) - x) <= ABS(x / 16777216e0)"
        " THEN CAST(CAST(x AS CHAR) AS DOUBLE)"
        f" WHEN x IS NOT NULL AND REGEXP_INSTR(COALESCE(x, 0), '{NUMERAL}') = 1"
        " THEN CAST(COALESCE(x, 0) AS DOUBLE) END",
        is_number="CHARSET(x) = 'binary'",
        parsed_number=f"CASE WHEN {MYSQL_NUMERAL} THEN CAST(x AS DOUBLE) END",
        # The text of a BIT would be its byte.
        text="CASE CAST(x AS BINARY) WHEN CHAR(0) THEN '0' WHEN CHAR(1) THEN '1'"
        r" ELSE REGEXP_REPLACE(CAST(x AS CHAR), '^\\s+|\\s+$', '') END",
        exact_text="CAST(x AS BINARY)",
        percent="CHAR(37 USING utf8mb4)",
        date="TIMESTAMPDIFF(MICROSECOND, '1970-01-01', x) / 1e6",
        zoned_date="",
        barrier="LIMIT",
        max_columns=1_017,  # MySQL keeps a large step in an InnoDB table.
    ),
    "spark": SPARK,
    "databricks": SPARK,
    "bigquery": Syntax(
        number="IF(IS_NAN(CAST(x AS FLOAT64)), NULL, CAST(x AS FLOAT64))",
        text="TRIM(CAST(x AS STRING))",
        date="UNIX_MICROS(CAST(x AS TIMESTAMP)) / 1e6",
        packed_row="source",
        max_columns=10_000,
        max_length=1_024_000,
    ),
    "snowflake": Syntax(
        parsed_number=TRIED_NUMBER,
        date="DATE_PART(EPOCH_MICROSECOND, CAST(x AS TIMESTAMP_NTZ)) / 1e6",
        zoned_date="DATE_PART(EPOCH_MICROSECOND, CAST(x AS TIMESTAMP_TZ)) / 1e6",
    ),
    "redshift": Syntax(
        percent="CHR(37)",
        date="DATEDIFF(MICROSECOND, '1970-01-01', CAST(x AS TIMESTAMP)) / 1e6",
        zoned_date="DATEDIFF(MICROSECOND, '1970-01-01', CAST(x AS TIMESTAMPTZ) AT TIME ZONE 'UTC')"
        " / 1e6",
        same="COALESCE(x, 0) = COALESCE(y, 0) AND (x IS NULL) = (y IS NULL)",
        barrier="OFFSET",
        max_columns=1_600,
        max_length=16_000_000,
    ),
    "tsql": Syntax(
        number="CAST(x AS FLOAT)",
        parsed_number="CASE WHEN x LIKE '%[0-9]%' THEN TRY_CAST(x AS FLOAT) END",
        text=f"NULLIF(TRIM(N'{SPACES}' FROM"
        " CAST(x AS NVARCHAR(4000)) COLLATE Latin1_General_100_BIN2), '')",
        date="DATEDIFF_BIG(MICROSECOND, '1970-01-01', CAST(x AS DATETIME2)) / 1e6",
        zoned_date="DATEDIFF_BIG(MICROSECOND, '1970-01-01',"
        " CAST(CAST(x AS DATETIMEOFFSET) AT TIME ZONE 'UTC' AS DATETIME2)) / 1e6",
        barrier="LIMIT",
        max_columns=4_096,
    ),
}
# Rules can be written for sqlglot's other dialects too, with nothing that any of them might lack.
OTHER = Syntax(number="CASE WHEN x <= 1e308 THEN x END", text="TRIM(CAST(x AS TEXT))")


def syntax_of(dialect: Any) -> Syntax:
    """The syntax of one of sqlglot's dialects, or of generic SQL for None."""
    try:
        found = Dialect.get_or_raise(dialect.lower() if isinstance(dialect, str) else dialect)
    except ValueError:
        known = ", ".join(sorted(each.value for each in Dialects if each.value))
        raise ValueError(f"dialect must be None or one of {known}; got {dialect!r}.") from None
    name = "" if type(found) is Dialect else type(found).__name__.lower()
    own: Any = type(found)()  # The caller may have passed an instance, which must not change.
    if name == "sqlite":  # In double quotes, it takes an unknown column for a string.
        own.IDENTIFIER_START = own.IDENTIFIER_END = "`"
    return replace(SYNTAXES.get(name, OTHER), name=name, dialect=own)


def chain(operator: Any, terms: Iterable[SQL]) -> SQL:
    """One or more terms, joined by an associative operator such as `exp.Add`."""
    nodes = list(terms)
    if len(nodes) > MAX_CHAIN:
        groups = (nodes[start : start + MAX_CHAIN] for start in range(0, len(nodes), MAX_CHAIN))
        return chain(operator, [exp.Paren(this=chain(operator, group)) for group in groups])

    def join(left: SQL, right: SQL) -> SQL:
        if operator is exp.Add and isinstance(right, exp.Neg):  # a − b reads better than a + −b.
            return exp.Sub(this=left, expression=right.this)
        return operator(this=left, expression=right)

    return reduce(join, nodes)


def commented(node: SQL, text: str) -> SQL:
    """The node with a comment of one line. sqlglot breaks up any marks that would close it."""
    node.add_comments([one_line(text)])
    return node


@cache
def _parsed(template: str, dialect: str) -> SQL:
    return parse_one(f"SELECT {template}", read=dialect).expressions[0].pop()


def _float_literal(value: float) -> SQL:
    """A literal with every digit. Without an exponent, most databases take 0.7 for a decimal."""
    digits = repr(abs(float(value))).removesuffix(".0")
    size = exp.Literal(this=digits if "e" in digits else f"{digits}e0", is_string=False)
    return exp.Neg(this=size) if value < 0 else size
