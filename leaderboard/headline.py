"""A board's headline: who leads, whether that lead is significant, and whether the leader beats the floor."""

from typing import NamedTuple

from rswt_bench.results.ranking import Board, BoardRow
from rswt_bench.results.table import p_text, value_cell
from rswt_bench.stats.jackknife import PairwiseTest


class Headline(NamedTuple):
    """The sentence that names the `leader`, and those on its `significance`."""

    leader: str
    significance: str


def headlines(board: Board) -> list[Headline]:
    """The board's first sentences, for each of its tracks."""
    found = {title: headline(track) for title, track in board.tracks.items()}
    return [one._replace(leader=f"{title}: {one.leader}") if title else one for title, one in found.items()]


def headline(board: Board) -> Headline:
    """One track's sentences. Only a row that the project ran can lead, since the labels are public."""
    ranked = [row for row in board.rows if row.rank]
    if not ranked and board.trial:
        return Headline("Nobody leads: this is a trial.", "A run on part of a benchmark is not ranked or tested.")
    if not ranked:
        return Headline("Nobody leads.", "No detector has scores that can be ranked.")
    first = board.leader or ranked[0]
    split = "" if board.benchmark.split == "test" else f" on the {board.benchmark.split} split"
    figure = f"{board.kind.ranking.name} {value_cell(first.metrics[board.metric])}{split}"
    rivals = [row for row in ranked if row.reproduced == first.reproduced and row is not first]
    sentences = [_lead_over(board, first, rivals[0])] if rivals else []
    sentences += against_floor(board, first)
    if not board.leader:
        nobody = "No row leads, since the project has run none of the ranked ones."
        return Headline(nobody, " ".join([f"The highest is {_name(first)}, with {figure}.", *sentences]))
    claims = [row for row in ranked if not row.reproduced]
    if claims and (claims[0].rank or 0) <= (first.rank or 0):
        sentences.append(f"{_name(claims[0])} claims {value_cell(claims[0].metrics[board.metric])}.")
    standing = "leads" if rivals else "is the only ranked detector"
    if tied := sum(row.rank == first.rank for row in rivals):
        standing = f"and {tied} more tie for first"
    among = " among the rows that the project ran" if claims else ""
    return Headline(f"{_name(first)} {standing}{among}, with {figure}.", " ".join(sentences))


def _lead_over(board: Board, first: BoardRow, rival: BoardRow) -> str:
    if rival.rank == first.rank:
        return f"There is no lead over {_name(rival)}."
    lead = f"The lead over {_name(rival)}, at {value_cell(rival.metrics[board.metric])},"
    if not (test := first.comparisons.get(rival.name)):
        return f"{lead} cannot be tested, since the items are too few or too alike."
    return f"{lead} is {'significant' if test.is_significant else 'not significant'} {_holm_p(test)}."


def against_floor(board: Board, row: BoardRow) -> list[str]:
    """A sentence for the ranking metric, and one for RSWT, whose floor is often much higher."""
    if row.is_floor:
        return []
    # A control alone can lie far below what a probe earns.
    is_known = any(one.reproduced or not row.reproduced for one in board.probes)
    sentences, what = [], "the floor" if is_known else "the best control"
    for metric in dict.fromkeys([board.metric, "rswt"]):
        if not (floor := board.floor(metric, row)):
            continue
        test = row.tests[metric].get(floor.name)
        verdict = "cannot be tested against"
        if test and test.is_significant:
            verdict = "beats" if test.leads else "is below"
        elif test:
            verdict = "cannot be told from"
        own, other = (value_cell(one.metrics[metric]) for one in (row, floor))
        start = row.result.marked_name if metric == board.metric else f"In RSWT ({own}), it"
        p = f" {_holm_p(test)}" if test else ""
        sentences.append(f"{start} {verdict} {what}: {floor.name}{floor.marks_text}, at {other}{p}.")
    return sentences if is_known else [*sentences, "No probe of the audit shows the floor."]


def _holm_p(test: PairwiseTest) -> str:
    # Markdown would escape the sign, and a terminal shows Markdown as it is.
    return f"(Holm p {p_text(test.p_holm).replace('<', 'under')})"


def _name(row: BoardRow) -> str:
    kind = f" ({row.result.detector.kind})" if row.is_floor else ""
    return f"{row.name}{row.marks_text}{kind}"
