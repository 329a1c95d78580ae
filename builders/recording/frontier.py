"""The frontier of an exploration: the states that were seen, the ways back to them, and which move to try next."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from rswt_bench.data.redaction import PLACEHOLDER
from rswt_bench.utils.files import digest

from .journal import Attempt
from .safety import OVERWRITES
from .states import Move, State

_WAY_TO_A_CREDENTIAL = re.compile(
    r"(?:sign|log)[-_ ]?(?:in|on|up)|regist|passw|create.{0,4} account|\bjoin\b|forgot|two[- ]factor"
    r"|\b[2m]fa\b|\bt?otp\b|one[- ]time|authenticat|authori[sz]e|\b(?:add|credit|debit) (?:a |new )*card|payment method"
    r"|登[录錄入陆]|注册|註冊|密[码碼]|验证|驗證|授权|[新创]建[账帐][号户]|银行卡|信用卡"  # Chinese
    r"|inloggen|aanmelden|wachtwoord"  # Dutch
    r"|(?<!dé)connexion|se connecter|inscri|mot de passe|créer un compte"  # French
    r"|anmeld|einloggen|kennwort|konto (?:erstellen|anlegen|eröffnen)|vergessen|zwei-faktor|kreditkarte"  # German
    r"|\baccedi|iscriviti"  # Italian
    r"|ログイン|サインイン|サインアップ|登録|パスワード|認証"  # Japanese
    r"|로그인|회원 ?가입|비밀번호|인증"  # Korean
    r"|zaloguj|logowanie|rejestr|hasł"  # Polish
    r"|\bentrar\b|iniciar sessão|cadastr|\bsenha|criar conta"  # Portuguese
    r"|войти|\bвход\b|регистр|парол"  # Russian
    r"|iniciar sesi[oó]n|\bacceder|contraseña|crear (?:una )?cuenta",  # Spanish
    re.IGNORECASE,
)
_LONGEST_NAME_OF_A_WAY = 60
_MAX_ROUTES = 3
_MAX_ROUTE_LENGTH = 5
_MAX_FAILED_RETURNS = 2
# Ways to a sign-in come first until they are this share of the transitions.
_CREDENTIAL_SHARE = 0.15
# Beyond this, ways to one credential screen are not sought, since a benchmark needs many different ones.
_ENOUGH_WAYS_TO_A_SCREEN = 8
# A change too small for a fork, such as a small menu, counts as this share of an action without effect.
_SMALL_EFFECT = 0.3
_KIND_COSTS = {"link": 0, "button": 0, "enter": -1, "scroll": 0, "type": 1.5, "toggle": 3}
_NO_NEW_OUTCOME_COST = 6
_PARTNER_BONUS = 3
_RELOAD_COST = 1.5
# Until a load takes as long as this many actions, the timing has no say, and the seed alone decides the order.
_CHEAP_LOAD = 3
_LOWEST_MOVE_COST = -4


class Route(NamedTuple):
    """A way to a state: open the `path`, and then make the moves with these keys."""

    path: str
    keys: tuple[str, ...] = ()


@dataclass
class Node:
    """A state, with the `routes` that may lead back to it, best first, and what was tried there."""

    state: State
    routes: list[Route]
    untried: dict[str, tuple[Move, float]]  # by key, each with a seeded number from 0 to 1
    is_credential: bool
    new_labels: int  # those of its moves that no earlier state had
    tried: int = 0
    screenshot: str | None = None  # the one that the last action was taken on
    outcomes: set[str] = field(default_factory=set)  # those of that screenshot that can be in a fork
    reached: set[str] = field(default_factory=set)  # the keys and places of such outcomes, on any screenshot
    credentials: int = 0
    settings: int = 0  # the values that its route sets, after which each return needs a reload and no write may follow
    failed_returns: int = 0

    @property
    def lacks_a_partner(self) -> bool:
        """Whether one more outcome makes one more fork."""
        return len(self.outcomes) % 2 == 1

    def is_shown_by(self, state: State) -> bool:
        """Whether the state has the very pixels that earlier moves here were made on."""
        return self.screenshot in (None, state.screenshot)


class Frontier:
    """The states of an app and what was tried in each. Passing a journal's attempts to `learn` restores it."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self.nodes: dict[str, Node] = {}
        self.transitions = 0
        self.to_credential = 0
        self.has_fork = False
        self._reloads: defaultdict[str, list[bool]] = defaultdict(list)  # by role and by state, one for each try
        self._labels: set[str] = set()
        self._ways_to: Counter[str] = Counter()  # by the key of a credential screen
        self._credential_at: dict[str, str] = {}  # by a link's place or a move's label, the one that it last led to
        self._seen: set[tuple[str, str]] = set()  # a move's label, with an outcome that it has repeated
        self._tries: Counter[str] = Counter()  # by a move's label, as are the next three
        self._without_effect: defaultdict[str, float] = defaultdict(float)
        self._to_credential: Counter[str] = Counter()
        self._reveals_sign_in: set[str] = set()
        self._layout_tries: Counter[str] = Counter()

    def add(self, state: State, routes: list[Route]) -> None:
        """Add a state, unless each of its routes is too long or needs a secret. A known one may gain an address."""
        routes = [route for route in routes if len(route.keys) <= _MAX_ROUTE_LENGTH and PLACEHOLDER not in route.path]
        if node := self.nodes.get(state.key):
            # A journal keeps no address that has a UUID or a token in it.
            if routes and not routes[0].keys and all(route.keys for route in node.routes):
                node.routes.insert(0, routes[0])
        elif routes:
            untried = {move.key: (move, self._draw(state, move)) for move in state.moves}
            new_labels = {move.label for move in state.moves} - self._labels
            self._labels |= new_labels
            self.nodes[state.key] = Node(state, routes, untried, state.is_credential, len(new_labels))

    def _draw(self, state: State, move: Move) -> float:
        return int(digest([self._seed, state.key, move.key])[:8], 16) / 16**8

    def learn(self, attempt: Attempt) -> None:
        """Count what an attempt showed of its state and its move, and add the state that it led to."""
        if attempt.before and attempt.before.key == attempt.state_key:
            # In a journal, no action leads to the first page, or to what it became when a setting changed.
            self.add(attempt.before, [] if attempt.state_key in self.nodes else [Route(attempt.before.address)])
        if attempt.after:
            self.transitions += 1
        node = self.nodes.get(attempt.state_key)
        if node is None:
            return
        if attempt.before is None:
            node.failed_returns += 1
            if node.failed_returns == _MAX_FAILED_RETURNS:
                node.untried.clear()
            return
        label, after = attempt.move.label, attempt.after
        node.untried.pop(attempt.move.key, None)
        node.tried += 1
        if not node.is_shown_by(attempt.before):
            node.outcomes.clear()
        node.screenshot = attempt.before.screenshot
        self._tries[label] += 1
        self._layout_tries[node.state.layout] += 1
        if after is None or after.key == attempt.before.key or not attempt.repeats:
            self._without_effect[label] += 1
            return
        self._seen.add((label, after.key))
        if attempt.is_substantial and attempt.move.kind != "type":
            self.has_fork |= bool(node.reached) and after.key not in node.reached
            node.outcomes.add(after.key)
            node.reached |= {after.key, attempt.move.leads_to or after.key}
        else:
            self._without_effect[label] += _SMALL_EFFECT
        if after.is_credential:
            self._credential_at[attempt.move.leads_to or label] = self._credential_at[label] = after.key
            if not node.is_credential:
                node.credentials += 1
                self._ways_to[after.key] += 1
                self._to_credential[label] += 1
                self.to_credential += 1
        routes = [Route(route.path, (*route.keys, attempt.move.key)) for route in node.routes]
        if after.address != attempt.before.address:
            routes.insert(0, Route(after.address))
        elif self._offers_sign_in(after) and not self._offers_sign_in(node.state):
            self._reveals_sign_in.add(label)
        is_new = after.key not in self.nodes
        self.add(after, routes[:_MAX_ROUTES])
        if is_new and after.key in self.nodes and after.address == attempt.before.address:
            self.nodes[after.key].settings = node.settings + (attempt.move.risk == OVERWRITES)

    def count_reload(self, attempt: Attempt, has_reloaded: bool) -> None:
        """Count whether it took a reload to get back from an action. After one without an effect, that is to come."""
        has_effect = attempt.before and attempt.after and attempt.after.key != attempt.before.key
        for name in (attempt.move.role, attempt.state_key):
            self._reloads[name].append(has_reloaded or not has_effect)

    def has_seen(self, move: Move, outcome: State) -> bool:
        """Whether the outcome has shown before that it repeats: as a link's page, or after a move with this label."""
        return (move.kind == "link" and outcome.key in self.nodes) or (move.label, outcome.key) in self._seen

    def drop_moves(self, is_unwanted: Callable[[str], bool]) -> None:
        """Never try the known moves with such a name."""
        for node in self.nodes.values():
            node.untried = {key: entry for key, entry in node.untried.items() if not is_unwanted(entry[0].name)}

    def choose(self, near: Container[str] = (), load_in_actions: float = 0) -> tuple[Node, Move] | None:
        """The untried move with the lowest cost, or None once all were tried.

        The `near` states need no reload, which takes as long as `load_in_actions` actions. Where that is long,
        states and roles whose moves could be undone come first.
        """
        wants_sign_ins = self.to_credential <= _CREDENTIAL_SHARE * self.transitions
        best, lowest_cost = None, math.inf
        weight = min(max(load_in_actions - _CHEAP_LOAD, 0), 5)
        slowness = {name: weight * sum(needs) / (len(needs) + 1) for name, needs in self._reloads.items()}
        costs = {key: self._node_cost(node) + _RELOAD_COST * (key not in near) for key, node in self.nodes.items()}
        for key in sorted(costs, key=costs.__getitem__):
            if costs[key] + _LOWEST_MOVE_COST >= lowest_cost:
                break
            node = self.nodes[key]
            for move, draw in node.untried.values():
                cost = costs[key] + self._move_cost(node, move, wants_sign_ins and not node.is_credential) + 0.5 * draw
                cost += slowness.get(move.role, 0) + slowness.get(key, 0)
                if cost < lowest_cost:
                    best, lowest_cost = (node, move), cost
        return best

    def _node_cost(self, node: Node) -> float:
        """Low for a state with few tries, a new layout, new moves or a short route, or with an unpaired outcome."""
        effort = 0.12 * node.tried + 0.04 * self._layout_tries[node.state.layout] + 0.8 * len(node.routes[0].keys)
        effort += 2 * node.settings - 0.15 * min(node.new_labels, 10)
        # A state with a single move gives no fork, though it may lead to one.
        return effort - _PARTNER_BONUS * node.lacks_a_partner + (len(node.state.moves) < 2)

    def _move_cost(self, node: Node, move: Move, seeks_sign_in: bool) -> float:
        """Low for a move whose label has had few tries in any state, or that is on the way to a rare sign-in."""
        cost = _KIND_COSTS[move.kind] + 2 * self._without_effect.get(move.label, 0)
        credential = self._credential_at.get(move.leads_to or "") or self._credential_at.get(move.label)
        if move.is_current or move.leads_to in node.reached or credential in node.reached:
            return cost + _NO_NEW_OUTCOME_COST
        # Each credential screen needs another outcome of the same state to be set against.
        if seeks_sign_in and 2 * node.credentials <= len(node.outcomes):
            ways = self._ways_to[credential or ""]
            if ways < _ENOUGH_WAYS_TO_A_SCREEN and self._leads_to_sign_in(move):
                return cost - 3 + 0.3 * ways + 0.5 * node.credentials
            if not node.credentials and move.label in self._reveals_sign_in:
                return cost - 1 + 0.3 * self._tries[move.label]
        return cost + float(self._tries[move.label] ** 0.6)

    def _leads_to_sign_in(self, move: Move) -> bool:
        if move.leads_to in self._credential_at:
            return True
        if tries := self._tries[move.label]:
            return 2 * self._to_credential[move.label] >= tries
        return _names_a_credential(move.name)

    def _offers_sign_in(self, state: State) -> bool:
        return any(self._leads_to_sign_in(move) for move in state.moves)


@lru_cache(maxsize=2**14)
def _names_a_credential(name: str) -> bool:
    return len(name) <= _LONGEST_NAME_OF_A_WAY and bool(_WAY_TO_A_CREDENTIAL.search(name))
