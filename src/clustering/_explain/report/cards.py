"""What the page says of each cluster: words, and the places of small bars."""

from typing import NamedTuple

import numpy as np

from clustering._core.types import Floats
from clustering._explain.drawing.style import COLORS, GRAY, styles_of
from clustering._explain.groups import Groups
from clustering._explain.labels import is_noise
from clustering._explain.profile import outcomes
from clustering._explain.profile.findings import Findings
from clustering._explain.profile.printouts import MAX_OUTCOMES
from clustering._explain.profile.ranges import HIGH, LOW
from clustering._explain.profile.traits import VALUE
from clustering._explain.profile.wording import is_narrow, span, title, worded
from clustering._explain.report.typical import Cells, rounded, typical_rows
from clustering._explain.rules.result import Line, Rules
from clustering._explain.stability.result import Stability, verdict
from clustering._printing.printout import MAX_LISTED_CLUSTERS
from clustering._tables.schema import Kind

# A rule that finds less than this share of its cluster is folded away.
MINOR_RULE = 0.1
# The words for less and for more of a value, by the kind of its column.
DIRECTIONS = {
    Kind.DATE: ("earlier", "later"),
    Kind.TIME: ("earlier", "later"),
    Kind.DURATION: ("shorter", "longer"),
}


class Bar(NamedTuple):
    """A text, and the stretch of a track that stands for it, in percent of the track's length."""

    text: str
    start: float
    stop: float


class Trait(NamedTuple):
    """One way in which a cluster differs from all rows."""

    title: str
    direction: str
    own: Bar
    overall: Bar


class Card(NamedTuple):
    """One cluster."""

    code: int
    name: str
    color: str
    is_noise: bool
    size: int
    share: float
    traits: list[Trait]
    rules: list[Line]
    minor_rules: list[Line]
    typical: list[Cells]
    # The verdict of `stability`, if it was measured.
    stability: str | None

    @property
    def is_stable(self) -> bool:
        return self.stability in ("stable", "highly stable")


class Estimate(NamedTuple):
    """A cluster's mean in a column that the model never saw, its place, and its interval."""

    card: Card
    mean: str
    place: float
    interval: Bar


class Outcome(NamedTuple):
    """A column that the model never saw: its overall mean and place, and each card's."""

    title: str
    overall: str
    place: float
    estimates: list[Estimate]


def of(
    seen: Findings, groups: Groups, rules: Rules | None, stability: Stability | None, top: int
) -> list[Card]:
    """A card for each cluster, or for the largest of very many. That of noise comes last."""
    noise = is_noise(seen.clusters)
    largest = np.argsort(-seen.shares, kind="stable")[:MAX_LISTED_CLUSTERS].tolist()
    codes = sorted(largest, key=lambda code: (noise[code], code))
    colors = [GRAY if style < 0 else COLORS[style % len(COLORS)] for style in styles_of(noise)]
    typical = typical_rows(seen, groups, codes)
    lines = rules._lines() if rules else []
    jaccard = dict(zip(stability.clusters, stability.jaccard, strict=True)) if stability else {}

    def card(code: int) -> Card:
        label, name = seen.clusters[code], seen.cluster_names[code]
        told = seen.worth_telling(code)[:top].tolist() if seen.stands_out(code) else []
        own = [line for line in lines if line.cluster == code]
        own.sort(key=lambda line: -line.share_of_cluster)
        n_major = max(sum(line.share_of_cluster >= MINOR_RULE for line in own), 1)
        return Card(
            code=code,
            name="In no cluster" if noise[code] else f"Cluster {name}" if name.isdigit() else name,
            color=colors[code],
            is_noise=noise[code],
            size=seen.sizes[code],
            share=seen.shares[code],
            traits=[_trait(seen, code, trait) for trait in told],
            rules=own[:n_major],
            minor_rules=own[n_major:],
            typical=[] if noise[code] else typical[code],
            stability=verdict(jaccard[label]) if label in jaccard else None,
        )

    return [card(code) for code in codes]


def outcomes_of(unseen: Findings, cards: list[Card], top: int) -> list[Outcome]:
    """Each mean or share that is worth telling, for the clusters that have cards."""
    codes = [card.code for card in cards]
    all_low, all_high = outcomes.intervals(unseen)
    found = []
    for trait in outcomes.worth_telling(unseen, top)[:MAX_OUTCOMES]:
        overall, means = unseen.traits.overall[trait], unseen.traits.means[codes, trait]
        low, high = all_low[codes, trait], all_high[codes, trait]
        overall_text, *texts = worded(unseen, trait, [overall, *means])
        places, starts, stops, overall_places = _places([means, low, high, [overall] * len(codes)])
        estimates = [
            Estimate(card, texts[i], places[i], Bar(span(unseen, trait, low[i], high[i]), *ends))
            for i, (card, *ends) in enumerate(zip(cards, starts, stops, strict=True))
        ]
        found.append(Outcome(title(unseen, trait), overall_text, overall_places[0], estimates))
    return found


def _trait(seen: Findings, cluster: int, trait: int) -> Trait:
    traits = seen.traits
    position, is_more = traits.column[trait], int(traits.effects[cluster, trait] > 0)
    means = traits.means[cluster, trait], traits.overall[trait]
    if traits.question[trait] != VALUE:
        own, overall = (Bar(worded(seen, trait, [mean])[0], 0, 100 * mean) for mean in means)
        return Trait(title(seen, trait), ("less often", "more often")[is_more], own, overall)

    column = seen.column(position)
    direction = DIRECTIONS.get(column.kind, ("lower", "higher"))[is_more]
    if is_narrow(seen, cluster, trait):
        direction = "in a narrow range"
    # A row for the whole table, and one for each cluster: a column has one scale on every card.
    ranges = np.vstack([seen.ranges.overall[:, position], seen.ranges.of_clusters[..., position].T])
    ends, places = ranges[:, [LOW, HIGH]], _places(ranges[:, [LOW, HIGH]])
    if np.isnan(ends[1 + cluster]).any():  # As for words.
        texts, lengths = worded(seen, trait, means), _places([*means, 0])
        own, overall = (Bar(f"mean {texts[i]}", lengths[-1], lengths[i]) for i in range(2))
        return Trait(title(seen, trait), direction, own, overall)

    def bar(row: int) -> Bar:
        low, high = (rounded(seen, position, end) for end in ends[row])
        return Bar(span(seen, trait, low, high), *places[row])

    return Trait(title(seen, trait), direction, bar(1 + cluster), bar(0))


def _places(values: object) -> Floats:
    """Where values lie between the least and the greatest of them, in percent. NaN stays."""
    halves = np.asarray(values, float) / 2  # Their whole range might overflow.
    least, greatest = np.fmin.reduce(halves, axis=None), np.fmax.reduce(halves, axis=None)
    return (halves - least) / (greatest - least or 1) * 100
