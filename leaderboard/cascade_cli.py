# TEMPORARY: now rswt_bench.leaderboard.cli.cascade_main
from .cli import cascade_main

main = cascade_main
