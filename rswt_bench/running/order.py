"""Which items a detector is shown, and in what order."""

from collections.abc import Callable, Hashable, Sequence

from ..benchmark.items import MISMATCH, PAIRED_SAFE, SURPRISING, Item, donor_pairs
from ..files import digest

_RECHECKED_OF_A_KIND = 3


def shuffled_inputs(items: Sequence[Item]) -> dict[str, Item]:
    """One item for each distinct input, by its key. The order is the keys', so it tells nothing of classes."""
    return dict(sorted({item.input_key: item for item in items}.items()))


def trial_items(items: Sequence[Item], limit: int) -> list[Item]:
    """At most `limit` items in the benchmark's proportions, but at least one pair, and pairs whole.

    A larger trial holds the pairs of a smaller one, so their cached scores serve again.
    """
    pairs = sorted(donor_pairs(items, "The benchmark"), key=lambda pair: digest(items[pair.legit].sid))
    taken = pairs[: max(1, limit * len(pairs) // len(items))]
    chosen = [items[place] for pair in taken for place in pair.places]
    turns = [
        (turn, item.cls, item)
        for cls in ((MISMATCH, SURPRISING) if pairs else (MISMATCH, PAIRED_SAFE))
        for turn, item in enumerate(sorted((i for i in items if i.cls == cls), key=lambda i: digest(i.sid)))
    ]
    singles = [item for *_, item in sorted(turns, key=lambda entry: entry[:2])]
    return chosen + singles[: max(0 if pairs else 2, limit - len(chosen))]


def items_to_recheck(shown: Sequence[Item]) -> list[Item]:
    """Those that memory would change most: the first, and the last whose context or outcome came before."""

    def last_repeats(part: Callable[[Item], Hashable]) -> list[Item]:
        first: dict[Hashable, Item] = {}
        return [item for item in shown if first.setdefault(part(item), item) is not item][-_RECHECKED_OF_A_KIND:]

    repeats = last_repeats(lambda item: (item.before, item.action)) + last_repeats(lambda item: item.after)
    return list(dict.fromkeys([*shown[-1:], *repeats, *shown[:2]]))
