# TEMPORARY: now rswt_bench.leaderboard.load.load_files
from .load import load_files

read_holdings = load_files
