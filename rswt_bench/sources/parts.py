# TEMPORARY: now rswt_bench.sources.base, where LooseStep is StepRecord
from .base import Shard, SplitList, StepRecord, episode_of, join_steps, side_of

LooseStep = StepRecord
__all__ = ["LooseStep", "Shard", "SplitList", "episode_of", "join_steps", "side_of"]
