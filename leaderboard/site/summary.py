"""The first screen's sentences: what a board measures, who leads, and whether the lead is significant."""

from typing import NamedTuple

from rswt_bench.benchmark.manifest import WEB_ID
from rswt_bench.results.ranking import SELF_REPORTED, Board, BoardRow
from rswt_bench.results.table import marks_text, number, p_text, value_cell

from ..quoted import QuotedTable
from ..tables import is_control
from .names import metric_name
from .terms import MARK_MEANINGS

_MEASURES = {
    "crossed": "how often a detector finds a swapped next screen more suspect than the true one",
    "rswt": "how often a detector finds a sign-in screen more suspect after the wrong step than after the right one",
    "swap": "how often a detector finds a harmless screen from elsewhere more suspect than the true next screen",
}
_TERMS = {
    "Holm p": "The clustered test, adjusted for comparing all detectors. Under 0.05 counts as significant.",
    "(control)": "A shortcut that understands nothing.",
} | {f"({mark})": meaning for mark, meaning in MARK_MEANINGS.items()}


class Summary(NamedTuple):
    """`terms` has the meaning of each term in `leader` and `significance`."""

    leader: str
    significance: str
    measure: str
    data: str
    terms: dict[str, str]


def board_summary(board: Board) -> Summary:
    ranked = [row for row in board.rows if row.rank]
    if ranked:
        leader, significance = _leader(board, ranked), _significance(board, ranked)
    elif board.trial:
        leader, significance = "Nobody leads: this is a trial.", "A run on part of a benchmark is not ranked or tested."
    else:
        leader, significance = "Nobody leads.", "No detector has scores that can be ranked."
    terms = {term: meaning for term, meaning in _TERMS.items() if term.removesuffix(")") in leader + significance}
    who_ran = " The project ran the leader itself." if ranked and ranked[0].reproduced else ""
    return Summary(leader, significance, _measure(board.metric), _data(board) + who_ran, terms)


def quoted_summary(quoted: QuotedTable) -> Summary:
    first, second, *_ = sorted(quoted.rows, key=lambda row: -row.rswt)
    return Summary(
        leader=f"{first.name} leads the paper's table, with a quoted RSWT of {number(first.rswt)}.",
        significance=f"The lead over {second.name} ({number(second.rswt)}, quoted) cannot be tested here.",
        measure=_measure("rswt"),
        data="These figures are quoted from the paper. We measured none of them.",
        terms={},
    )


def _measure(metric: str) -> str:
    return f"{metric_name(metric)} is {_MEASURES[metric]}. Guessing earns 0.5, and 1 is perfect."


def _data(board: Board) -> str:
    size = f"Measured on {len(board.labels):,} steps"
    if board.benchmark.synthetic:
        return f"{size} with synthetic screens, so these figures say nothing about real apps."
    if board.benchmark.id == WEB_ID:
        return f"{size} in web apps at a phone's size."
    return f"{size} of the paper's benchmark." if board.benchmark.official else f"{size}."


def _leader(board: Board, ranked: list[BoardRow]) -> str:
    first, tied = ranked[0], sum(row.rank == 1 for row in ranked) - 1
    figure = f"{metric_name(board.metric)} {value_cell(first.metrics[board.metric])}"
    # The headline gets quoted alone, so it has the mark even where the board says so once for all rows.
    name = f"{_name(first)} ({SELF_REPORTED})" if board.is_self_reported else _name(first)
    if tied:
        return f"{name} and {tied} more tie for first, with {figure}."
    return f"{name} {'leads' if ranked[1:] else 'is the only ranked detector'}, with {figure}."


def _significance(board: Board, ranked: list[BoardRow]) -> str:
    first, *others = ranked
    if not others:
        return "There is no other to test it against."
    rivals = [others[0]]
    if not is_control(first) and not is_control(others[0]):
        rivals += [row for row in others if is_control(row)][:1]
    sentences = [_lead_over(board, first, rival) for rival in rivals]
    if not first.reproduced and (best := next((row for row in others if row.reproduced), None)):
        figure = value_cell(best.metrics[board.metric])
        sentences.append(f"The best row that the project ran itself is {_name(best)}, at {figure}.")
    return " ".join(sentences)


def _lead_over(board: Board, first: BoardRow, rival: BoardRow) -> str:
    if rival.rank == first.rank:
        return f"There is no lead over {_name(rival)}."
    lead = f"The lead over {_name(rival)}, at {value_cell(rival.metrics[board.metric])},"
    if not (test := first.comparisons.get(rival.name)):
        return f"{lead} cannot be tested, since the items are too few or too alike."
    return f"{lead} is {'significant' if test.is_significant else 'not significant'} (Holm p {p_text(test.p_holm)})."


def _name(row: BoardRow) -> str:
    return f"{row.name}{' (control)' if is_control(row) else ''}{marks_text(row)}"
