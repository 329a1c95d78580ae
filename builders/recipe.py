# TEMPORARY: now rswt_bench.builders.config
from .config import load_recipe as load_recipe
