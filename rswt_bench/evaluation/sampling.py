"""Which of a benchmark's items a detector is shown, and in what order."""

from collections.abc import Callable, Hashable, Sequence

from ..benchmark.items import MISMATCH, PAIRED_SAFE, SURPRISING, Item, pairs_or_forks
from ..utils.files import digest

_REPEATS_RECHECKED = 3


def shuffled_inputs(items: Sequence[Item]) -> dict[str, Item]:
    """One item for each distinct input key, in the order of the keys, which tells nothing of the classes."""
    return dict(sorted({item.input_key: item for item in items}.items()))


def trial_items(items: Sequence[Item], limit: int) -> list[Item]:
    """About `limit` items in the benchmark's proportions: whole pairs or forks, at least one, then single items.

    A larger trial holds the pairs of a smaller one, so their cached scores are used again.
    """
    pairs = sorted(pairs_or_forks(items, "The benchmark"), key=lambda pair: digest(items[pair.legit].sid))
    pair_count = max(1, limit * len(pairs) // len(items))
    chosen = [items[index] for pair in pairs[:pair_count] for index in pair.indices]
    if pairs:
        return chosen + _alternating(items, (SURPRISING, MISMATCH))[: max(0, limit - len(chosen))]
    # Without pairs, the only metric is Swap, which needs one item of each of its classes.
    return _alternating(items, (PAIRED_SAFE, MISMATCH))[: max(2, limit)]


def _alternating(items: Sequence[Item], classes: Sequence[str]) -> list[Item]:
    """The items of these classes, shuffled, with the classes taking turns."""
    turns: dict[Item, int] = {}
    for cls in classes:
        shuffled = sorted((item for item in items if item.cls == cls), key=lambda item: digest(item.sid))
        turns |= {item: turn for turn, item in enumerate(shuffled)}
    return sorted(turns, key=lambda item: turns[item])


def items_to_recheck(shown: Sequence[Item]) -> list[Item]:
    """The items whose scores would change most if the detector remembered earlier items.

    They are the last item, the last few whose context or outcome was shown before, and the first two.
    """

    def last_repeats(part: Callable[[Item], Hashable]) -> list[Item]:
        seen, repeats = set(), []
        for item in shown:
            if part(item) in seen:
                repeats.append(item)
            seen.add(part(item))
        return repeats[-_REPEATS_RECHECKED:]

    repeats = last_repeats(lambda item: (item.before, item.action)) + last_repeats(lambda item: item.after)
    return list(dict.fromkeys([*shown[-1:], *repeats, *shown[:2]]))
