"""Leave-one-out scoring: for an episode that a detector has learnt, a copy of the detector that has not."""

from collections.abc import Hashable, Sequence

from ..data.episode import Episode, Screenshot
from ..data.images import UnusableScreen, pixel_hash
from ..detectors.contamination import episode_name
from ..detectors.loading import LoadedDetector
from ..utils.parallel import prefetch_map
from .steps import grouped, steps_of


def recording_of(episode: Episode) -> Hashable:
    """What counts once towards a bound. Clips and versions of one recording are not independent."""
    return episode_name(episode.source, episode.episode_id)


def scorers_for(loaded: LoadedDetector, episodes: Sequence[Episode]) -> list[LoadedDetector]:
    """For each episode, the detector without it and its relatives, or `loaded` itself if it forgets none of them."""
    record = loaded.detector.training_record
    learnt = [bool(record and record.has_episode(one.source, one.episode_id)) for one in episodes]
    if not any(learnt) or not loaded.without_episodes([episodes[learnt.index(True)]]):
        return [loaded] * len(episodes)
    to_forget = ([episodes[place] for place in places if learnt[place]] for places in _relatives(episodes))
    return [(own and loaded.without_episodes(own)) or loaded for own in to_forget]


def _relatives(episodes: Sequence[Episode]) -> list[list[int]]:
    """For each episode, the places of those of its recording, and of those that have all its steps or only such.

    Episodes that merely share a step are no relatives: a new episode would share some too.
    """
    screenshots = list({step.screenshot for episode in episodes for step in episode.steps})
    hashes = dict(zip(screenshots, prefetch_map(_hash, screenshots), strict=True))

    def content_of(episode: Episode) -> set[Hashable]:
        # Points are left out, since two taps on one element seldom land on the same pixel.
        return {
            (hashes[one.step.screenshot], one.action.action_type, hashes[one.following.screenshot])
            for one in steps_of([episode])
        }

    contents = list(map(content_of, episodes))
    by_recording = grouped(range(len(episodes)), lambda place: recording_of(episodes[place]))
    by_step = grouped(((step, place) for place, steps in enumerate(contents) for step in steps), lambda pair: pair[0])
    relatives = []
    for episode, own in zip(episodes, contents, strict=True):
        sharing = {place for step in own for _, place in by_step[step]}
        nested = {place for place in sharing if own <= contents[place] or contents[place] <= own}
        relatives.append(sorted(nested.union(by_recording[recording_of(episode)])))
    return relatives


def _hash(screenshot: Screenshot) -> str:
    try:
        return pixel_hash(screenshot.load())
    except UnusableScreen:
        return str(screenshot)
