"""What the pattern of a table's column names suggests. A name never decides alone: the values must agree."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from coexpr_dask.io.affixes import shape

TRAITS = re.compile(
    r"age|sex|batch|rep(licate)?|time(point)?|day|dose|weight|bmi|rin|lane|group|stage|score|condition|treatment", re.I
)
ANNOTATION_OR_SAMPLE = {"start", "end", "stop", "total"}  # which also name time points, or total RNA
_FEWEST_PAIRS, _MOST_FAMILIES = 3, 8
_FEWEST_NUMBERED = 4
_BREAK = re.compile(r"[\W_]+")
_LETTER = re.compile(r"[^\W\d_]")


def paired_families(names: Sequence[str]) -> Iterator[tuple[list[int], list[int]]]:
    """Yield the places of two sets of names that differ by one affix, as do a1, a2, a3 and a1.se, a2.se, a3.se."""
    families: dict[str, dict[str, int]] = defaultdict(dict)
    for place, name in enumerate(names):
        families[""][name] = place
        for gap in _BREAK.finditer(name):
            head, tail = name[: gap.start()], name[gap.end() :]
            if _LETTER.search(head) and _LETTER.search(tail):
                families[f"*{tail}"][head] = families[f"{head}*"][tail] = place
    largest = sorted(families.values(), key=len, reverse=True)[:_MOST_FAMILIES]
    for first, second in itertools.combinations(largest, 2):
        stems = [stem for stem in second if stem in first]
        if len(stems) >= max(_FEWEST_PAIRS, 0.9 * len(second), len(names) / _MOST_FAMILIES):
            yield [first[stem] for stem in stems], [second[stem] for stem in stems]


def plain_words(names: Sequence[str]) -> NDArray[np.bool_]:
    """Flag the names without a number that lie before or after all the numbered ones, if those are the rule.

    A name of three parts that has one in common with a numbered name is of their kind: human_liver_male, say.
    """
    plain = np.array([not re.search(r"\d", re.sub(r"(?i)log\d+", "", name)) for name in names])
    parts = [set(enumerate(_BREAK.split(name))) for name in names] if plain.any() else []
    usual = {part for own, is_plain in zip(parts, plain, strict=False) if not is_plain for part in own}
    plain[: len(parts)] &= np.array([len(own) < 3 or usual.isdisjoint(own) for own in parts], bool)
    if (~plain).sum() < max(_FEWEST_NUMBERED, plain.sum()):
        return np.zeros(len(names), bool)
    return np.minimum.accumulate(plain) | np.minimum.accumulate(plain[::-1])[::-1]


def named_unlike_the_rest(names: Sequence[str]) -> NDArray[np.bool_]:
    """Flag all but the names that differ from most others only in their numbers."""
    shapes = list(map(shape, names))
    usual, count = Counter(shapes).most_common(1)[0]
    return np.asarray((np.array(shapes) != usual) | (count < 0.5 * len(names)))
