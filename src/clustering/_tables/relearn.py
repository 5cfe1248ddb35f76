"""The levels and tags that a schema lacks, from a later table. The rest of its reading stays."""

from collections import defaultdict

from clustering._tables import levels
from clustering._tables.cells import LISTS
from clustering._tables.census import Census
from clustering._tables.schema import Column, Kind, Schema


def categories_of(schema: Schema) -> list[int]:
    """The caller's columns that are categories."""
    return [j for j, column in schema.special.items() if column.kind == Kind.CATEGORY]


def with_new_levels(schema: Schema, census: Census) -> Schema:
    """The schema with the census's other levels after its own, and tags for the forgotten ones."""
    changed = _tags_for_forgotten(schema, census)
    for position in categories_of(schema):
        column, counts = schema.special[position], census.counts[position]
        gaps = levels.gap_words_among([*counts.of_value, *column.levels], schema.gap_words)
        gaps |= counts.of_value.keys() & column.gap_words
        changed[position] = levels.with_levels(column, counts, gaps)
    return schema.with_columns(changed)


def _tags_for_forgotten(schema: Schema, census: Census) -> dict[int, Column]:
    vacant, kept = defaultdict(list), set()
    for position, column in enumerate(schema.made, schema.n_columns):
        if column.is_forgotten:
            vacant[column.sources[0]].append(position)
        elif column.tag is not None:
            kept.add((column.sources[0], levels.key_of(column.tag)))
    filled = {}
    for source, positions in vacant.items():
        if census.sample.kind(source) == LISTS:
            common = levels.common_tags(census.sample.labels(source).counts())
            tags = [tag for tag in common if (source, levels.key_of(tag)) not in kept]
            for position, tag in zip(positions, tags, strict=False):
                filled[position] = levels.tag_column(tag, source, schema.column(source).name)
    return filled
