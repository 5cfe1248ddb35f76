"""The levels of a category, and the tags in a column of lists."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace

from clustering._tables.census import Counts
from clustering._tables.schema import Column, Kind, Level
from clustering._tables.text import FEW_VALUES

# A category keeps this many of its most frequent levels. The others share one code.
MAX_LEVELS = 1_024
# Labels are an ID or free text when there are more distinct ones than this share of the rows.
MAX_DISTINCT_SHARE = 0.5
# A tag is common if this many rows have it, and this share of them. Each costs a column.
MIN_TAG_ROWS = 3
MIN_TAG_SHARE = 0.01
MAX_TAGS = 128
# Yes and no, true and false, male and female, or unknown: in any case, these are no grades.
INITIALS = set("yntfmu")
# As Python and NumPy print a list of text.
PRINTED_LIST = re.compile(r"[\[{]['\"][^:]*['\"][]}]$")

LETTER_CASE = (
    "Levels of one letter that differ only in case were kept apart in {}. If they are the same, "
    "use .str.lower(); if not, name the column in categorical_features."
)
DELIMITED = (
    "Each cell seems to hold several tags, but counts as one label, in {}. Make lists of them with "
    ".str.split. If they were lists before Dask made text of them, turn off its "
    "dataframe.convert-string."
)


def key_of(level: Level, ignores_case: bool = True) -> str:
    """What all spellings of a level share: text, which a file keeps when it loses the type."""
    if not ignores_case:
        return str(level)
    text = unicodedata.normalize("NFKC", str(level)).casefold()
    return " ".join(text.split()).removesuffix(".")


def codes_by_key(column: Column) -> dict[str, int]:
    return {key_of(level, column.ignores_case): code for code, level in enumerate(column.levels)}


def gap_words_among(values: Collection[Level], gap_words: Collection[str]) -> set[Level]:
    """The values that mean a gap, and are not one of a family of levels that look like them."""
    gaps = {value for value in values if str(value).casefold() in gap_words}
    if gaps:
        others = [str(value) for value in values if value not in gaps]
        pairs = [text for text in others if len(text) == 2 and text.casefold() != "no"]
        if any(text.isalpha() and text.isupper() for text in pairs):
            gaps.discard("NA")  # Namibia, or North America.
        if any(text.isalpha() and text.istitle() for text in pairs):
            gaps.discard("Na")  # Sodium.
        if "+" in others:
            gaps -= {"-", "--", "–"}
    return gaps


def case_may_matter(values: Iterable[Level]) -> bool:
    """Whether capitals alone set some levels apart, and all are like grades or like genotypes."""
    n_spellings = Counter(str(value).casefold() for value in values)
    shared = [key for key, count in n_spellings.items() if count > 1]
    are_letters = all(re.fullmatch(r"([a-z])\1?[-+\d]*", key) for key in shared)
    return bool(shared) and are_letters and not n_spellings.keys() <= INITIALS


def is_identifier(counts: Counts) -> bool:
    """Whether labels are too varied to be levels, as IDs and free text are."""
    n_distinct = len(set(map(key_of, counts.of_value))) + counts.n_rare
    return n_distinct > max(FEW_VALUES, MAX_DISTINCT_SHARE * counts.n_known)


def with_levels(column: Column, counts: Counts, gaps: Collection[Level]) -> Column:
    """The category with the levels that it lacks, after its own. `gaps` become no levels."""
    code_of = codes_by_key(column)
    by_key: dict[str, Counter[Level]] = defaultdict(Counter)
    # Ties go by the text, so that the order of the rows cannot change a code.
    for value in sorted(counts.of_value, key=str):
        key = key_of(value, column.ignores_case)
        if value not in gaps or key in code_of:
            by_key[key][value] = counts.of_value[value]

    sizes = {key: found.total() for key, found in by_key.items()}
    new = sorted(by_key.keys() - code_of.keys(), key=lambda key: (-sizes[key], key))
    room = MAX_LEVELS - len(code_of)
    is_pooled = len(new) > room
    if is_pooled:  # Of the levels that tie for the last place, none has the better claim.
        new = [key for key in new if sizes[key] > sizes[new[room]]]
    code_of |= {key: code for code, key in enumerate(new, len(column.levels))}
    levels = column.levels + tuple(by_key[key].most_common(1)[0][0] for key in new)
    spellings = {
        str(value): code
        for key, code in code_of.items()
        for value in by_key.get(key, ())
        if str(value) != str(levels[code])
    }
    # A row whose level no other row has is as good as new: the estimate of Good and Turing.
    n_lone = sum(size == 1 for size in sizes.values())
    return replace(
        column,
        levels=levels,
        spellings=column.spellings | spellings,
        unseen_share=1.0 if is_pooled else n_lone / max(counts.n_known, 1),
        is_forgotten=False,
    )


def are_delimited(values: Collection[Level]) -> bool:
    """Whether text is lists of tags, as "jazz;soul" is, and "Paris, France" is not."""
    if any(PRINTED_LIST.match(str(value)) for value in values):
        return True
    if len(values) <= FEW_VALUES:
        return False
    lists = [re.split(r"\s*[;,|]\s*", str(value).strip("[]")) for value in values]
    first = {pieces[0] for pieces in lists}
    later = {piece for pieces in lists for piece in pieces[1:]}
    return len(first | later) < len(values) and 2 * len(first & later) > len(first)


def common_tags(lists: Counter[tuple[Level, ...]]) -> list[Level]:
    """The tags that many of the lists have, by falling frequency, in their usual spelling."""
    counts: Counter[Level] = Counter()
    for tags, count in lists.items():
        counts.update(dict.fromkeys(tags, count))
    n_rows: Counter[str] = Counter()
    for tag, count in counts.items():
        n_rows[key_of(tag)] += count
    ranked = with_levels(Column(Kind.CATEGORY, ignores_case=True), Counts.of(counts), ()).levels
    least = max(MIN_TAG_ROWS, MIN_TAG_SHARE * lists.total())
    return [tag for tag in ranked[:MAX_TAGS] if n_rows[key_of(tag)] >= least]


def tag_column(tag: Level, source: int, source_name: Level) -> Column:
    """The yes-or-no of whether a row's list has this tag."""
    return Column(Kind.BOOLEAN, name=f"{source_name}: {tag}", sources=(source,), tag=tag)
