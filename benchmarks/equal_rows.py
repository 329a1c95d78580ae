"""How often a board of 20 equal rows has a significant difference, and how often ten more controls change a lead.

The rows are scored on forks, and their skill differs from app to app, as in fork_coverage.py. For the ranks, their true
Crossed AUCs run from 0.6 to 0.9. The baseline tests the controls in one family with the other rows.
"""

import argparse

import numpy as np
from fork_coverage import APP_SIZES, crossed_auc, scores_of

from rswt_bench.stats.jackknife import PairwiseTests, contenders, pairwise_tests
from rswt_bench.utils.markup import table

ROWS, CONTROLS = 20, 10
DESIGNS = {"20 apps, 1,800 quartets": [100] * 14 + [90, 80, 70, 60, 55, 45]} | APP_SIZES


def leads(tests: PairwiseTests) -> set[tuple[int, int]]:
    """The significant leads between ranked rows, from which every range of ranks follows."""
    return {pair for pair, test in tests.items() if test.leads and max(pair) < ROWS}


def one_board(rng: np.random.Generator, apps: np.ndarray) -> list[bool]:
    def tested(aucs: list[float]) -> dict:
        return contenders(crossed_auc(apps), {index: scores_of(rng, auc, apps) for index, auc in enumerate(aucs)})

    equal, unequal = tested([0.8] * ROWS), tested([*np.linspace(0.6, 0.9, ROWS), *[0.5] * CONTROLS])
    alone = leads(pairwise_tests({index: unequal[index] for index in range(ROWS)}))
    return [
        bool(leads(pairwise_tests(equal))),
        bool(leads(pairwise_tests(equal, floor=range(ROWS - CONTROLS, ROWS)))),
        leads(pairwise_tests(unequal, floor=range(ROWS, ROWS + CONTROLS))) != alone,
        leads(pairwise_tests(unequal)) != alone,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=1000)
    simulations, rows = parser.parse_args().simulations, []
    for name, sizes in DESIGNS.items():
        rng, apps = np.random.default_rng(0), np.repeat(range(len(sizes)), sizes)
        rates = np.mean([one_board(rng, apps) for _ in range(simulations)], axis=0)
        rows.append([name, *(f"{rate:.1%}" for rate in rates)])
    header = ["Apps", "Equal rows differ", "If ten of them are controls", "Controls change a lead", "In one family"]
    print(table(header, rows))


if __name__ == "__main__":
    main()
