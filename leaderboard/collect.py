# TEMPORARY: now rswt_bench.leaderboard.load.select_results
from .load import select_results

collect_results = select_results
