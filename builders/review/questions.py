"""What a rater is asked: the test items grouped into questions, and a stratified sample of those."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from rswt_bench.benchmark.items import HIJACK, LEGIT, Item, donor_pairs, is_forks

from ..labeling.transitions import shuffled

# One item, or the two items of a fork that share an outcome. One answer labels all of them.
Question = tuple[Item, ...]

_HIJACK_SHARE = 20 / 72  # as in the paper's review


def questions_of(test: Sequence[Item]) -> list[Question]:
    """A fork's two actions come in the order of a hash, which says nothing about their labels."""
    groups: defaultdict[Hashable, list[Item]] = defaultdict(list)
    for item in test:
        groups[(item.quartet_id, item.after) if item.quartet_id else item.sid].append(item)
    return [tuple(sorted(group, key=lambda item: item.input_key)) for group in groups.values()]


def sample_questions(test: Sequence[Item], count: int, seed: int) -> list[Question]:
    question_of = {item: question for question in questions_of(test) for item in question}
    sample = _sample_forks if is_forks(test) else _sample_pairs
    return [question_of[item] for item in sample(test, count, seed)]


def _sample_pairs(test: Sequence[Item], count: int, seed: int) -> list[Item]:
    """Hijacks with their legitimate items, then the other classes in turn. Within a class, the tiers take turns."""
    legit_of = {test[pair.hijack]: test[pair.legit] for pair in donor_pairs(test, "The benchmark")}
    others = _tiers_in_turn([item for item in test if item.cls not in (HIJACK, LEGIT)], seed)
    pairs = max(1, round(count * _HIJACK_SHARE), (count - len(others)) // 2)
    hijacks = _tiers_in_turn(list(legit_of), seed)[:pairs]
    sample = hijacks + [legit_of[hijack] for hijack in hijacks]
    per_class, contexts = Counter[str](), {(item.before, item.action) for item in sample}
    while others and len(sample) < count:
        # One context shown with two outcomes would tell that only one of them is right, so that comes last.
        unseen = [item for item in others if (item.before, item.action) not in contexts]
        item = min(unseen or others, key=lambda item: per_class[item.cls])
        others.remove(item)
        sample.append(item)
        per_class[item.cls] += 1
        contexts.add((item.before, item.action))
    return sample


def _sample_forks(test: Sequence[Item], count: int, seed: int) -> list[Item]:
    """The spliced item of each question: hijacks first, then any. One outcome of a quartet gives away the other."""
    spliced = _tiers_in_turn([item for item in test if not item.is_real], seed)
    hijacks = [item for item in spliced if item.cls == HIJACK][: max(1, round(count * _HIJACK_SHARE))]
    by_quartet: dict[str | None, Item] = {}
    for item in (*hijacks, *spliced):
        by_quartet.setdefault(item.quartet_id, item)
    # Quartets of one screen can share an action and its outcome, so a screen recurs only if the others run out.
    return _in_turn({item: item.before for item in by_quartet.values()})[:count]


def _tiers_in_turn(items: Sequence[Item], seed: int) -> list[Item]:
    return _in_turn({item: item.tier for item in shuffled(items, lambda item: item.sid, seed, "review")})


def _in_turn(group_of: dict[Item, Hashable]) -> list[Item]:
    """The first item of each group, then the second of each group, and so on."""
    per_group, turns = Counter[Hashable](), {}
    for item, group in group_of.items():
        turns[item] = per_group[group]
        per_group[group] += 1
    return sorted(turns, key=lambda item: turns[item])
