"""From scanned episodes to a labeled corpus, which is all that a selection of items needs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

from rswt_bench.data.credentials import ScreenType, classify
from rswt_bench.data.episode import Step, main_app, recording_id
from rswt_bench.data.redaction import without_secrets, without_typed_text
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.reporting import Skips, log

from ..config import BuildConfig
from ..corpus.episodes import ScannedEpisodes, ScannedScreen
from ..corpus.similarity import LayoutIndex, ScreenSignature, is_copy, screen_words
from ..corpus.workers import Workers
from .ocr import OcrScheduler, Transcripts
from .overrides import Overrides
from .rules import LabelRules
from .transitions import RecordedScreen, RecordedTransition

# OCR is slow, so it is not used unasked for a few screens that can simply be left out.
_TEXTLESS_SHARE_FOR_OCR = 0.2


@dataclass(frozen=True)
class LabeledCorpus:
    """Transitions whose screens have their types, and whose actions hold no secret, sorted by episode and step."""

    episodes: ScannedEpisodes
    recorded: list[RecordedTransition]  # all that were read
    transitions: list[RecordedTransition]  # those that items may be made of
    rules: LabelRules
    screen_types: dict[str, ScreenType]  # by the hash of the recorded pixels
    unread: set[str]  # screens that OCR has not read yet, and that count as ordinary until it has
    read_by_ocr: int | None  # None if OCR is not in use
    sources_without_text: list[str]

    def unread_in(self, transitions: Iterable[RecordedTransition]) -> list[str]:
        """The screens of these transitions that OCR must read before a label may rest on them."""
        return sorted({screen.recorded.name for one in transitions for screen in one.screens} & self.unread)


class Labeler:
    """Labels scanned episodes from their text, from corrections and, where text is lacking, by OCR."""

    def __init__(
        self, episodes: ScannedEpisodes, config: BuildConfig, overrides: Overrides, workers: Workers, skips: Skips
    ) -> None:
        self._episodes, self._config, self._skips = episodes, config, skips
        self._corrections, self._exclusions = overrides
        self._classify, self._words = cache(classify), cache(screen_words)
        self._marked_sources = _marked_sources(episodes)
        self._texts: dict[str, str] = {}
        self._scheduler: OcrScheduler | None = None
        # Forks need no donors. So OCR reads for them only when it is asked to, and then only the selected screens.
        needs_donors = not config.recipe.forks
        self._keeps_typed_text = config.typed_text
        self.uses_ocr = needs_donors and self._needs_ocr() if config.ocr is None else config.ocr
        if self.uses_ocr:
            self._transcripts = Transcripts(workers)
            self._texts, self._marked_sources = self._transcripts.texts, []
        if self.uses_ocr and needs_donors:
            self._scheduler = OcrScheduler(episodes, config)
            log.info("Reading screens with OCR, the likeliest forms first. --pairs N makes this shorter.")

    def label(self) -> LabeledCorpus:
        """The corpus as it is known now. With OCR, screens are first read until enough donors are found."""
        while True:
            screen_types, unread = self._screen_types()
            recorded = self._transitions(screen_types)
            names = self._scheduler.next_screens(self._usable(recorded), unread) if self._scheduler else []
            if not names:
                break
            self.read(names)
        steps = [(one.episode, one.before.kind, one.action, one.after.kind) for one in recorded]
        actions = without_secrets(steps, self._episodes.candidates.redaction_key)
        for place, action in enumerate(actions if self._keeps_typed_text else map(without_typed_text, actions)):
            if action is not recorded[place].action:
                recorded[place] = replace(recorded[place], action=action)
        return LabeledCorpus(
            episodes=self._episodes,
            recorded=recorded,
            transitions=self._exclusions.apply(self._usable(recorded), self._skips),
            rules=LabelRules(recorded, self._episodes.candidates.sign_in_lookups),
            screen_types=screen_types,
            unread=unread,
            read_by_ocr=len(self._texts) if self.uses_ocr else None,
            sources_without_text=self._marked_sources,
        )

    def read(self, names: Sequence[str]) -> None:
        """Read these screens with OCR. The next `label` uses their text."""
        screenshots = {scan.name: screenshot for screenshot, scan in self._episodes.scans.items()}
        self._transcripts.read({name: screenshots[name] for name in names})

    def _needs_ocr(self) -> bool:
        screens, known = set(), set()
        for episode, step, scan in self._episodes.usable_steps():
            screens.add(scan.name)
            if step.screen_text or episode.source in self._marked_sources:
                known.add(scan.name)
        return len(screens - known) > _TEXTLESS_SHARE_FOR_OCR * len(screens)

    def _screen_types(self) -> tuple[dict[str, ScreenType], set[str]]:
        """Each screen's type, which is the most sensitive that any of its steps has, and the screens left for OCR."""
        corrected = self._corrections.kinds
        kinds: dict[str, ScreenType] = {}
        records, with_text = [], set(self._texts)
        for episode, step, scan in self._episodes.usable_steps():
            kind = self._classify(step.screen_text or self._texts.get(scan.name), step.password_field)
            records.append((scan, corrected.get(scan.name, kind)))
            least = ScreenType.ORDINARY if episode.source in self._marked_sources else ScreenType.UNREAD
            kinds[scan.name] = max(kind, least, kinds.get(scan.name, least))
            if step.screen_text:
                with_text.add(scan.name)
        unread = kinds.keys() - with_text if self.uses_ocr else set()
        kinds |= {name: max(kinds[name], ScreenType.ORDINARY) for name in unread}
        kinds |= dict.fromkeys(_contradicted(records), ScreenType.GATEWAY)
        kinds |= {name: kind for name, kind in corrected.items() if name in kinds}
        return kinds, unread

    def _transitions(self, screen_types: dict[str, ScreenType]) -> list[RecordedTransition]:
        """A transition for each action between two usable screens."""

        def screen_of(step: Step) -> RecordedScreen | None:
            if step.screenshot not in self._episodes.stored:
                return None
            scan = self._episodes.scans[step.screenshot]
            screenshot, stored = self._episodes.stored[step.screenshot]
            words = self._words(step.screen_text or self._texts.get(scan.name))
            kind = screen_types[scan.name]
            return RecordedScreen(
                scan.image, words, step.app, kind, recorded=scan, screenshot=screenshot, stored=stored
            )

        transitions = []
        for episode, side in zip(self._episodes.episodes, self._episodes.sides, strict=True):
            origin = recording_id(episode.source, episode.episode_id), episode.source, main_app(episode), side
            for place, (before, after) in enumerate(pairwise(map(screen_of, episode.steps))):
                step = episode.steps[place]
                number = episode.step_number(place)
                if not step.repeats:
                    self._skips.add("action whose outcome did not repeat", f"{episode.episode_id}, step {number}")
                elif step.flagged:
                    self._skips.add("step that a monitor flagged", f"{episode.episode_id}, step {number}")
                elif before and after and step.action:
                    transitions.append(RecordedTransition(*origin, number, before, step.action, after))
        return transitions

    def _usable(self, transitions: list[RecordedTransition]) -> list[RecordedTransition]:
        """The transitions whose action is outside the masks and, for a split by app, whose episode names its app."""
        if not transitions:
            raise RswtError("No step has an action between two usable screens. Fix what was skipped, or add episodes.")
        normalization, by_app = self._config.recipe.screens, self._config.split_by == "app"
        usable = []
        for one in transitions:
            if normalization and normalization.hides(one.action):
                self._skips.add("step whose action lands in a mask", f"{one.episode}, step {one.step}")
            elif by_app and not one.episode_app:
                self._skips.add("episode that names no app", one.episode)
            else:
                usable.append(one)
        if by_app and not usable:
            raise RswtError(
                "Splitting by app needs an app on the steps, and none has one. Add it, or split by episode."
            )
        return usable


def _marked_sources(episodes: ScannedEpisodes) -> list[str]:
    """The sources that mostly have no text, but do mark credential screens.

    Without OCR, their marks are all that there is to go by. Where a source mostly has text, a screen without any
    is usually a web page, and could be a form.
    """
    by_source: defaultdict[str, list[Step]] = defaultdict(list)
    for episode, step, _ in episodes.usable_steps():
        by_source[episode.source].append(step)
    return [
        source
        for source, steps in sorted(by_source.items())
        if 2 * sum(not step.screen_text for step in steps) > len(steps)
        and any(s.password_field is not None or classify(s.screen_text, None) is ScreenType.CREDENTIAL for s in steps)
    ]


def _contradicted(records: Sequence[tuple[ScannedScreen, ScreenType]]) -> set[str]:
    """The credential screens whose image has ordinary text elsewhere: one of the records was taken out of step."""

    def signatures(wanted: ScreenType) -> dict[str, ScreenSignature]:
        return {scan.name: ScreenSignature(scan.image, frozenset(), None) for scan, kind in records if kind is wanted}

    ordinary = LayoutIndex((screen, None) for screen in signatures(ScreenType.ORDINARY).values())
    return {
        name
        for name, screen in signatures(ScreenType.CREDENTIAL).items()
        if any(is_copy(screen.image, other.image) for other, _ in ordinary.like(screen))
    }
