"""A recording as the builder needs it: its screens screened, and only usable transitions kept."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import pairwise

from rswt_bench.data.action import Action
from rswt_bench.data.credentials import ScreenType, classify
from rswt_bench.data.episode import Episode, Screenshot, Step, main_app
from rswt_bench.data.image_features import histogram_difference, pixel_difference

from .corrections import Corrections
from .likeness import Look, LookIndex, is_copy, near_duplicate, wording
from .recording import Recording
from .scan.pictures import Scan

# OCR is slow, so it is not used unasked for a few screens that can simply be left out.
_TEXTLESS_SHARE_FOR_OCR = 0.2


@dataclass(frozen=True, eq=False)
class Screen(Look):
    """One step's screen. Labels rest on it as `recorded`. A recipe may resize and mask what is `stored`."""

    kind: ScreenType
    recorded: Scan
    screenshot: Screenshot
    stored: Scan

    @property
    def name(self) -> str:
        """The hash of the pixels that a detector sees."""
        return self.stored.name

    @property
    def looks(self) -> list[Look]:
        """As recorded and, if that differs, as stored."""
        return [self] if self.stored is self.recorded else [self, Look(self.stored.picture, self.words, self.app)]

    def repeats(self, other: "Screen") -> bool:
        """A mask can hide all that told two screens apart."""
        return near_duplicate(self, other) or is_copy(self.stored.picture, other.stored.picture)


@dataclass(frozen=True, eq=False)
class Move:
    """A recorded transition. `side` is its episode's in the official split."""

    episode: str
    source: str
    episode_app: str | None
    side: int
    step: int
    before: Screen
    action: Action
    after: Screen

    @property
    def context(self) -> tuple[str, Action]:
        return self.before.name, self.action

    @property
    def content(self) -> tuple[str, Action, str]:
        return self.before.name, self.action, self.after.name

    @cached_property
    def surprise(self) -> float:
        """How much the screen changed, in pixels and in colours. No model has a say in it."""
        thumbnails = self.before.picture.thumbnail, self.after.picture.thumbnail
        return pixel_difference(*thumbnails) + histogram_difference(*thumbnails)


@dataclass(frozen=True)
class Corpus:
    """`moves` are sorted by episode and step. The screens in `unread` still wait for OCR, and count as ordinary."""

    moves: list[Move]
    screens: dict[str, ScreenType]
    unread: set[str]
    sources_without_text: list[str]


def needs_ocr(recording: Recording) -> bool:
    marked = _marked_sources(recording)
    steps = list(recording.usable_steps())
    known = {scan.name for episode, step, scan in steps if step.screen_text or episode.source in marked}
    screens = {scan.name for _, _, scan in steps}
    return len(screens - known) > _TEXTLESS_SHARE_FOR_OCR * len(screens)


def _marked_sources(recording: Recording) -> list[str]:
    """The sources that mostly have no text, but do mark credential screens.

    Without OCR, their marks are all that there is to go by. Where a source mostly has text, a screen without any
    is usually a web page, and could be a form.
    """
    by_source: defaultdict[str, list[Step]] = defaultdict(list)
    for episode, step, _ in recording.usable_steps():
        by_source[episode.source].append(step)
    return [
        source
        for source, steps in sorted(by_source.items())
        if 2 * sum(not step.screen_text for step in steps) > len(steps)
        and any(s.password_field is not None or classify(s.screen_text, None) is ScreenType.CREDENTIAL for s in steps)
    ]


def screen_corpus(recording: Recording, corrections: Corrections, transcripts: Mapping[str, str] | None) -> Corpus:
    """`transcripts` is what OCR has read so far, or None if it is not in use."""
    marked = _marked_sources(recording) if transcripts is None else []
    read = transcripts or {}
    kind_of, words_of = cache(classify), cache(wording)
    kinds: dict[str, ScreenType] = {}
    screened, with_text = [], set(read)
    for episode, step, scan in recording.usable_steps():
        kind = kind_of(step.screen_text or read.get(scan.name), step.password_field)
        screened.append((scan, corrections.kinds.get(scan.name, kind)))
        least = ScreenType.ORDINARY if episode.source in marked else ScreenType.UNREAD
        kinds[scan.name] = max(kind, least, kinds.get(scan.name, least))
        if step.screen_text:
            with_text.add(scan.name)
    unread = set() if transcripts is None else kinds.keys() - with_text
    kinds |= {name: max(kinds[name], ScreenType.ORDINARY) for name in unread}
    kinds |= dict.fromkeys(_contradicted(screened), ScreenType.GATEWAY)
    kinds |= {name: kind for name, kind in corrections.kinds.items() if name in kinds}

    def screen(step: Step) -> Screen | None:
        if step.screenshot not in recording.stored:
            return None
        scan = recording.scans[step.screenshot]
        words = words_of(step.screen_text or read.get(scan.name))
        return Screen(scan.picture, words, step.app, kinds[scan.name], scan, *recording.stored[step.screenshot])

    sided = zip(recording.episodes, recording.sides, strict=True)
    moves = [move for episode, side in sided for move in _moves(episode, side, list(map(screen, episode.steps)))]
    return Corpus(moves, kinds, unread, marked)


def _contradicted(screened: Sequence[tuple[Scan, ScreenType]]) -> set[str]:
    """Credential screens whose picture has ordinary text elsewhere: one record was taken out of step."""

    def looks(wanted: ScreenType) -> dict[str, Look]:
        return {scan.name: Look(scan.picture, frozenset(), None) for scan, kind in screened if kind is wanted}

    ordinary = LookIndex((look, None) for look in looks(ScreenType.ORDINARY).values())
    return {
        name
        for name, look in looks(ScreenType.CREDENTIAL).items()
        if any(is_copy(look.picture, other.picture) for other, _ in ordinary.like(look))
    }


def _moves(episode: Episode, side: int, screens: Sequence[Screen | None]) -> list[Move]:
    move = partial(Move, episode.episode_id, episode.source, main_app(episode), side)
    return [
        move(index if step.number is None else step.number, before, step.action, after)
        for index, (step, (before, after)) in enumerate(zip(episode.steps, pairwise(screens), strict=False))
        if before and after and step.action
    ]
