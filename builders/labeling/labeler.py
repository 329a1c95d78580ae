"""From scanned episodes to a labeled corpus, which is all that a selection of items needs.

Screens that come without text are read by OCR, in the order that finds donors soonest.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np

from rswt_bench.data.credentials import ScreenType, classify
from rswt_bench.data.episode import Episode, Step, main_app, recording_id
from rswt_bench.data.image_features import SAME_LAYOUT_BITS, ScreenSignature, is_copy, page_lines, screen_words
from rswt_bench.data.ocr import cached_text, ocr_folder
from rswt_bench.data.redaction import without_secrets, without_typed_text
from rswt_bench.sources.splits import TEST, TRAIN
from rswt_bench.utils.errors import RswtError, require_extra
from rswt_bench.utils.reporting import Skips, log

from ..config import BuildConfig
from ..corpus.episodes import ScannedEpisodes, ScannedScreen
from ..corpus.index import as_hashes, hamming_distances, sign_in_hint
from ..corpus.workers import Workers
from .attack_screens import is_attack_screen, navigation_of, screen_type
from .overrides import Overrides
from .rules import LabelRules, LayoutIndex, RecordedScreen, RecordedTransition, distinct_donors, is_donor

# OCR is slow, so it is not used unasked for a few screens that can simply be left out.
_TEXTLESS_SHARE_FOR_OCR = 0.2
# A constant, since the choice of screens must not depend on the number of workers.
_MIN_SCREENS_PER_ROUND = 16
_BONUS_AFTER_SIGN_IN = 0.4
# A look-alike of a screen that was read is no form, or else no new one.
_LOOK_ALIKE_PENALTY = 0.3


class LabeledCorpus:
    """Transitions whose screens have their types, and whose actions hold no secret, sorted by episode and step.

    `recorded` has all that were read, and `transitions` those that items may be made of. The `screen_types`, by the
    hash of the recorded pixels, come from the screens' text, from corrections and, where text is lacking, from OCR.
    `corrected` has the screens of the labels file that were found.
    """

    def __init__(
        self, episodes: ScannedEpisodes, config: BuildConfig, overrides: Overrides, workers: Workers, skips: Skips
    ) -> None:
        self.episodes, self._config, self._workers, self._skips = episodes, config, workers, skips
        self._overrides = overrides
        self._corrections, self.corrected = overrides.corrected_types(episodes)
        self._screen_type, self._is_attack_screen = cache(screen_type), cache(is_attack_screen)
        self._words, self._lines = cache(screen_words), cache(page_lines)
        self._navigation = navigation_of(
            ((step.app, step.origin, scan.size), step.screen_text)
            for episode, step, scan in episodes.usable_steps()
            if step.screen_text and episode.is_page(step)
        )
        self.sources_without_text = _marked_sources(episodes)
        # Only what this build asked OCR for, so that what earlier builds read cannot change its choices.
        self.ocr_texts: dict[str, str] = {}
        self._scheduler: _OcrScheduler | None = None
        # Where no donors are needed, OCR reads only when it is asked to, and then only the selected screens.
        if config.ocr is None:
            self.uses_ocr = config.recipe.needs_donors and self._lacks_text()
        else:
            self.uses_ocr = config.ocr
        if self.uses_ocr:
            require_extra("ocr", "rapidocr", "onnxruntime")
            self.sources_without_text = []
        if self.uses_ocr and config.recipe.needs_donors:
            self._scheduler = _OcrScheduler(episodes, config)
            log.info("Reading screens with OCR, the likeliest forms first. --pairs N makes this shorter.")
        self.label()

    def label(self, to_read: Sequence[str] = ()) -> None:
        """Label the corpus anew, once OCR has read these screens, and as many more as it takes to find the donors."""
        while True:
            if to_read:
                self._read(to_read)
            self.screen_types, self._unread = self._screen_types()
            recorded = self._transitions()
            to_read = self._scheduler.next_screens(self._usable(recorded), self._unread) if self._scheduler else []
            if not to_read:
                break
        steps = [(one.episode, one.before.kind, one.action, one.after.kind) for one in recorded]
        actions = without_secrets(steps, self.episodes.candidates.redaction_key)
        if not self._config.typed_text:
            actions = [without_typed_text(action) for action in actions]
        self.recorded = [replace(one, action=action) for one, action in zip(recorded, actions, strict=True)]
        self.transitions = self._overrides.without_excluded(self._usable(self.recorded), self._skips)
        self.rules = LabelRules(self.recorded, self.episodes.candidates.unloaded)

    def unread_in(self, transitions: Iterable[RecordedTransition]) -> list[str]:
        """The screens of these transitions that OCR must read before a label may rest on them."""
        return sorted({screen.recorded.name for one in transitions for screen in one.screens} & self._unread)

    def _read(self, names: Sequence[str]) -> None:
        screenshots = {scan.name: scan.screenshot for scan in self.episodes.scans.values()}
        folder = ocr_folder()
        jobs = [(screenshots[name], name, folder) for name in names]
        texts = self._workers.map(cached_text, jobs, len(jobs), f"OCR, after {len(self.ocr_texts):,} screens")
        self.ocr_texts.update(zip(names, texts, strict=True))

    def _lacks_text(self) -> bool:
        screens, known = set(), set()
        for episode, step, scan in self.episodes.usable_steps():
            screens.add(scan.name)
            if step.screen_text or episode.source in self.sources_without_text:
                known.add(scan.name)
        return len(screens - known) > _TEXTLESS_SHARE_FOR_OCR * len(screens)

    def _text_and_navigation(self, step: Step, scan: ScannedScreen) -> tuple[str | None, frozenset[str]]:
        navigation = self._navigation.get((step.app, step.origin, scan.size), frozenset())
        return step.screen_text or self.ocr_texts.get(scan.name), navigation

    def _screen_types(self) -> tuple[dict[str, ScreenType], set[str]]:
        """Each screen's type, which is the most sensitive that any of its steps has, and the screens left for OCR."""
        kinds: dict[str, ScreenType] = {}
        records, with_text = [], set(self.ocr_texts)
        for episode, step, scan in self.episodes.usable_steps():
            kind = self._screen_type(*self._text_and_navigation(step, scan), step.password_field)
            records.append((scan, self._corrections.get(scan.name, kind)))
            least = ScreenType.ORDINARY if episode.source in self.sources_without_text else ScreenType.UNREAD
            kinds[scan.name] = max(kind, least, kinds.get(scan.name, least))
            if step.screen_text:
                with_text.add(scan.name)
        unread = kinds.keys() - with_text if self.uses_ocr else set()
        # A screen counts as ordinary until OCR has read it.
        kinds |= {name: max(kinds[name], ScreenType.ORDINARY) for name in unread}
        kinds |= dict.fromkeys(_contradicted(records), ScreenType.GATEWAY)
        return {name: self._corrections.get(name, kind) for name, kind in kinds.items()}, unread

    def _transitions(self) -> list[RecordedTransition]:
        """A transition for each action between two usable screens."""

        def screen_of(episode: Episode, step: Step) -> RecordedScreen | None:
            if step.screenshot not in self.episodes.stored:
                return None
            scan = self.episodes.scans[step.screenshot]
            kind, (text, navigation) = self.screen_types[scan.name], self._text_and_navigation(step, scan)
            is_attack_screen = kind is ScreenType.CREDENTIAL
            if is_attack_screen and scan.name not in self._corrections:
                lacks_password_field = episode.is_page(step) and step.password_field is False
                is_attack_screen = self._is_attack_screen(text, navigation, lacks_password_field)
            return RecordedScreen(
                image=scan.image,
                words=self._words(text),
                lines=self._lines(step.screen_text if episode.is_page(step) else None),
                app=step.app,
                kind=kind,
                is_attack_screen=is_attack_screen,
                recorded=scan,
                stored=self.episodes.stored[step.screenshot],
                source_step=replace(step, action=None),
            )

        transitions = []
        for episode, side in zip(self.episodes.episodes, self.episodes.sides, strict=True):
            name, app = recording_id(episode.source, episode.episode_id), main_app(episode)
            of_episode = name, episode.source, app, str(app) if self._config.split_by == "app" else name, side
            for place, (before, after) in enumerate(pairwise(screen_of(episode, step) for step in episode.steps)):
                step = episode.steps[place]
                number = episode.step_number(place)
                if not step.repeats:
                    self._skips.add("action whose outcome did not repeat", f"{episode.episode_id}, step {number}")
                elif step.flagged:
                    self._skips.add("step that a monitor flagged", f"{episode.episode_id}, step {number}")
                elif before and after and step.action:
                    transitions.append(RecordedTransition(*of_episode, number, before, step.action, after))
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


class _OcrScheduler:
    """Chooses the screens to read next, in search of donors.

    The test split's donors come first, and those for training get at most as much reading again. They are sought with
    --no-train too, so that the test split stays the same.
    """

    def __init__(self, episodes: ScannedEpisodes, config: BuildConfig) -> None:
        self._seed = config.seed
        self._test_donors, self._train_donors = config.recipe.donors_to_find(config.wanted_pairs)
        self._form_score: defaultdict[str, float] = defaultdict(float)
        for _, step, scan in episodes.usable_steps():
            self._form_score[scan.name] = max(self._form_score[scan.name], scan.form_likeness + sign_in_hint(step))
        self._chosen_hashes: list[bytes] = []
        self._read_for_test = 0

    def next_screens(self, transitions: Sequence[RecordedTransition], unread: Collection[str]) -> list[str]:
        """The names of the next screens to read, or none if the search is over."""
        # A transition is a donor only if it did not start on its form.
        if starts := {one.before.recorded.name for one in transitions if is_donor(one)}.intersection(unread):
            return sorted(starts)
        for_test = [one for one in transitions if one.side != TRAIN]
        if lacking := self._lacking(for_test, self._test_donors):
            names = self._likeliest(for_test, unread, lacking)
            self._read_for_test = len(self._chosen_hashes)
            return names
        if len(self._chosen_hashes) > 2 * self._read_for_test:
            return []
        # The test split takes whatever the officially held-out episodes lack from those that training could use.
        taken_by_test = self._lacking([one for one in transitions if one.side == TEST], self._test_donors)
        for_training = [one for one in transitions if one.side != TEST]
        lacking = self._lacking(for_training, self._train_donors + taken_by_test)
        return self._likeliest(for_training, unread, lacking) if lacking else []

    def _lacking(self, transitions: Sequence[RecordedTransition], wanted: int) -> int:
        return wanted - len(distinct_donors(transitions, lambda one: one.episode, self._seed, wanted))

    def _likeliest(self, transitions: Sequence[RecordedTransition], unread: Collection[str], lacking: int) -> list[str]:
        """The unread outcomes that are likeliest to be new forms. Rounds grow with the number read so far."""
        steps = [one for one in transitions if one.after.recorded.name in unread and one.after.name != one.before.name]
        outcomes = {one.after.recorded.name: one.after.recorded.fast_hash for one in steps}
        names = sorted(outcomes)
        hashes = as_hashes(b"".join(outcomes[name] for name in names))
        after_sign_in = {one.after.recorded.name for one in steps if one.before.kind >= ScreenType.GATEWAY}
        scores = np.array([self._form_score[name] for name in names])
        scores[[name in after_sign_in for name in names]] += _BONUS_AFTER_SIGN_IN
        look_alike = np.zeros(len(names), bool)
        for earlier in self._chosen_hashes:
            look_alike |= hamming_distances(hashes, as_hashes(earlier)) <= SAME_LAYOUT_BITS
        chosen = []
        round_size = max(_MIN_SCREENS_PER_ROUND, lacking, len(self._chosen_hashes) // 5)
        for _ in range(min(len(names), round_size)):
            best = int(np.argmax(scores - _LOOK_ALIKE_PENALTY * look_alike))
            scores[best] = -np.inf
            look_alike |= hamming_distances(hashes, hashes[best]) <= SAME_LAYOUT_BITS
            chosen.append(names[best])
            self._chosen_hashes.append(outcomes[names[best]])
        return chosen
