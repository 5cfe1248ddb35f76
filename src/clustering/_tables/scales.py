"""The common rating scales of English, such as Likert's, whose words have an order."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from clustering._tables.columns import LevelColumn, OrderedColumn

# In a scale, commas part the levels, from the lowest, and slashes the ways to word one level.
# A bipolar scale has two poles, and the adverb of its ends.
POLES = (
    *("disagree agree strongly", "dissatisfied satisfied very", "unsatisfied satisfied very"),
    *("unlikely likely very", "unimportant important very", "difficult easy very"),
)
END = "{2} {0}/extremely {0}/completely {0}/totally {0}/highly {0}"
MIDDLE = "neutral/neither {1} nor {0}/neither {0} nor {1}/neither/undecided"
# What may lie between an end and the middle.
STEPS = "{0}", "somewhat {0}", "{0},somewhat {0}", "{0},slightly {0}", "moderately {0},slightly {0}"
HALVES = [f"{END},{steps}".split(",") for steps in STEPS]
BIPOLAR = [",".join([*half, MIDDLE, ",".join(half[::-1]).replace("0", "1")]) for half in HALVES]
# A unipolar scale has one quality, which may also stand alone, as a level below "very".
UNIPOLAR = (
    "not at all {0}/not {0} at all/not {0},slightly {0}/not very {0}/not so {0},"
    "moderately {0}/somewhat {0}/fairly {0},{1}very {0},extremely {0}"
)
QUALITIES = "important", "likely", "satisfied", "useful", "helpful", "interested", "confident"
# Each scale, as the rank of each of its words.
SCALES = [
    {word: rank for rank, level in enumerate(scale.split(",")) for word in level.split("/")}
    for scale in (
        *(scale.format(*poles.split()) for poles in POLES for scale in BIPOLAR),
        *(UNIPOLAR.format(word, plain) for word in QUALITIES for plain in ("", f"{word},")),
        "not at all,slightly/a little,moderately/somewhat,very/quite a bit/a lot,extremely",
        "never,rarely/seldom,sometimes/occasionally,often/frequently/usually,always",
        "never,rarely/seldom,sometimes/occasionally,often,very often/usually,always",
        "never,rarely/seldom,sometimes/occasionally,frequently,very frequently,always",
        "never,rarely/seldom,monthly,weekly,daily",
        "definitely not,probably not,possibly/maybe/not sure,probably,definitely",
        "very poor/terrible,poor,fair/average/neutral/acceptable,good,excellent",
        "very poor/very bad,poor/bad,fair/average/neutral/acceptable,good,very good,excellent",
        "much worse,worse/somewhat worse,about the same/same,better/somewhat better,much better",
        "very low,low,medium/moderate/average/normal,high,very high/critical",
        "none,low/mild,medium/moderate,high/severe,very high/very severe",
    )
]


def as_rating_scale(category: LevelColumn) -> OrderedColumn | None:
    """The ordered column with all levels of a scale, if the category's are two or more of those.

    Of several such scales, it takes the one that skips the fewest levels, and then the longest.
    """
    codes = category.codes_by_key()
    fitting = [scale for scale in SCALES if _tells_apart(scale, codes)]
    if len(codes) < 2 or not fitting:
        return None
    scale = min(fitting, key=lambda s: (np.ptp([s[key] for key in codes]), -max(s.values())))
    ranks = [scale[key] for key in codes]
    levels = {rank: word.capitalize() for word, rank in reversed(scale.items())}
    levels |= zip(ranks, map(str, category.levels), strict=True)
    seen = {spelling: ranks[code] for spelling, code in category.spellings.items()}
    in_order = tuple(levels[rank] for rank in sorted(levels))
    return OrderedColumn(in_order, True, scale | seen, na_values=category.na_values)


def _tells_apart(scale: dict[str, int], keys: Collection[str]) -> bool:
    """Whether a scale has each of these words, and no two of them on one level."""
    return len({scale[key] for key in keys if key in scale}) == len(keys)
