# TEMPORARY: now rswt_bench.leaderboard.cli.reproduce_main
from .cli import reproduce_main

main = reproduce_main
