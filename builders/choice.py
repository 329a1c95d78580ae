"""Choosing both splits from a recording, with OCR wherever the choice comes to rest on an unread screen."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from rswt_bench.data.action import Action
from rswt_bench.data.redaction import without_secrets
from rswt_bench.sources.official_splits import TEST, TRAIN
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.reporting import Skips

from .corpus import Corpus, Move, screen_corpus
from .corrections import Corrections
from .exclusions import Exclusions
from .held_out import choose_test
from .matching.matched_split import choose_matched_test
from .ocr.hunt import DonorHunt
from .ocr.transcripts import Transcripts
from .recipe import Recipe
from .recording import Recording
from .selection import Selection
from .soundness import Evidence
from .training_split import apart_from, choose_train

# Most donors find no sound context that matches theirs.
_DONORS_A_MATCH = 4


@dataclass(frozen=True)
class Choice:
    """`limit` says why there are fewer pairs than the recipe has, if there are."""

    corpus: Corpus
    test: Selection
    train: Selection
    limit: str | None
    notes: tuple[str, ...]
    evidence: Evidence

    def unchecked(self) -> set[str]:
        """The unread screens that are in an item, or that could show a test hijack's step to lead to a sign-in."""
        moves = [*self.test.moves(), *self.train.moves()]
        moves += [move for splice in self.test.hijacks for move in self.evidence.bearing_on(splice.context)]
        return {screen.recorded.name for move in moves for screen in (move.before, move.after)} & self.corpus.unread


@dataclass(frozen=True)
class Chooser:
    recipe: Recipe
    pairs: int | None
    seed: int
    by_app: bool
    with_training: bool
    corrections: Corrections
    exclusions: Exclusions
    leads_to_sign_in: Callable[[bytes, Action], bool] | None
    skips: Skips
    own_episodes: frozenset[str] | None = None

    def choose(self, corpus: Corpus) -> Choice:
        actions = without_secrets([(m.episode, m.before.kind, m.action, m.after.kind) for m in corpus.moves])
        recorded = [
            move if action is move.action else replace(move, action=action)
            for move, action in zip(corpus.moves, actions, strict=True)
        ]
        moves = self.exclusions.apart_from(self._usable(recorded), self.skips)
        evidence = Evidence(recorded, self.leads_to_sign_in)
        unmatched = partial(choose_test, own_episodes=self.own_episodes)
        held_out = (choose_matched_test if self.recipe.matching else unmatched)(
            [move for move in moves if move.side != TRAIN],
            evidence,
            self.recipe,
            lambda move: str(move.episode_app) if self.by_app else move.episode,
            self.seed,
            self.pairs,
        )
        test, train = held_out.selection, Selection()
        if self.with_training:
            rest = apart_from(test, (move for move in moves if move.side != TEST), self.by_app)
            train = choose_train(rest, test, evidence, self.recipe, self.seed)
        return Choice(corpus, test, train, held_out.limit, held_out.notes, evidence)

    def choose_with_ocr(self, recording: Recording, transcripts: Transcripts) -> Choice:
        """Unread screens count as ordinary until a choice rests on them. Then they are read, and it is made anew."""
        screenshots = {scan.name: screenshot for screenshot, scan in recording.scans.items()}
        # Donors for training are sought with --no-train too, so that the test split stays the same.
        donors = (self.pairs or self.recipe.test.pairs) * (_DONORS_A_MATCH if self.recipe.matching else 1)
        hunt = DonorHunt(recording, donors, self.recipe.train_donor_share, self.seed)
        while True:
            corpus = screen_corpus(recording, self.corrections, transcripts.texts)
            names = hunt.next_screens(self._usable(corpus.moves), corpus.unread)
            if not names:
                choice = self.choose(corpus)
                names = sorted(choice.unchecked())
                if not names:
                    return choice
            transcripts.read({name: screenshots[name] for name in names})

    def _usable(self, moves: list[Move]) -> list[Move]:
        if not moves:
            raise RswtError("No step has an action between two usable screens. Mend what was skipped, or add episodes.")
        if standard := self.recipe.screens:
            for move in moves:
                if standard.hides(move.action):
                    self.skips.add("step whose action lands in a mask", f"{move.episode}, step {move.step}")
            moves = [move for move in moves if not standard.hides(move.action)]
        if not self.by_app:
            return moves
        for move in moves:
            if not move.episode_app:
                self.skips.add("episode that names no app", move.episode)
        if known := [move for move in moves if move.episode_app]:
            return known
        raise RswtError("Splitting by app needs an app on the steps, and none has one. Add it, or split by episode.")
