"""The rules that keep a recording from doing harm: the words that warn of it, and which requests may reach the app."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import unquote_plus, urlsplit

from .settings import Origin, Settings, path_of, without_tokens

# Why a request is blocked. An action that was skipped is counted under its reason.
WRITES = "action that writes"
AVOIDED = "page or request that is to be avoided"
DESTROYS = "action that seems to delete, pay or sign out"
OVERWRITES = "action that replaces a saved value"
UNNAMED = "write by an element that has no name"
_SENDS_PASSWORD = "action that sends a password form"

_ENDS = "(?:close|cancel|terminate|end)"
_ENDED = "(?:account|order|subscription|plan|booking|session)"
# These count only at the start of a word. A space stands for any separator, or for none.
_ENGLISH = (
    r"(?:sign|log) (?:me )?(?:out|off)|switch (?:account|user)|del(?![a-z])|delet|remov|destroy|trash",
    r"discard|eras|purg|wipe|🗑|clear(?!fix)|empty(?![a-z])|drop(?![a-z-])|deactivat|disabl(?!ed)|uninstall|revok",
    r"unsubscrib|ban(?![a-z])|suspend|shut down|restart|reset(?!.{0,12}pass)(?<!password.reset)|revert",
    r"roll back|leave\s(?!a\s)|danger",
    rf"{_ENDS} (?:my |your |this )?{_ENDED}|{_ENDED}s?/(?:[\w-]+/)?{_ENDS}(?![a-z])",
    r"(?:place|confirm|complete|submit) (?:my |your )?(?:order|booking)|(?:order|book) now",
    r"(?:confirm|make|submit|send) (?:a )?(?:payment|money|funds)",
    r"(?:pay|buy|purchase|donate|refund|transfer|withdraw|charge|checkout)(?![a-z])",
    r"(?:send|give|tip|bid|deposit)\s\D{0,4}\d",
)
_OTHER_LANGUAGES = {
    "Chinese": "删除|刪除|移除|清空|退出|登出|注销|註銷|支付|付款|购买|購買|退款|转账|轉帳",
    "Dutch": r"verwijder|uitloggen|afmelden|\bbetalen|\bkopen\b|afrekenen",
    "French": r"supprim|effacer|d[ée]connex|d[ée]connecter|r[ée]silier|\bpayer\b|\bacheter|rembours",
    "German": r"l(?:ö|oe?)sch(?:en|ung)|entfernen|abmelden|ausloggen|kündigen|zahlungspflichtig|bezahlen|\bkaufen"
    "|überweisen|erstatten",
    "Italian": r"\belimina\b|\bcancella\b|rimuovi|\besci\b|disconnetti|\bpaga\b|\bacquista\b|rimbors",
    "Japanese": "削除|消去|ログアウト|サインアウト|退会|解約|購入|支払|返金|送金",
    "Korean": "삭제|로그아웃|탈퇴|결제|구매|환불|송금",
    "Polish": r"\busuń|wyloguj|zapłać|\bkup\b",
    "Portuguese": r"excluir|\bapagar|\bsair\b|(?:terminar|encerrar) (?:a )?sessão",
    "Russian": r"удалить|очистить|выйти|\bвыход\b|оплатить|купить",
    "Spanish": r"eliminar|\bborrar|cerrar (?:la )?sesi[oó]n|\bsalir\b|\bpagar\b|\bcomprar\b|reembols|transferir",
}
_ANY_ENGLISH = "|".join(_ENGLISH).replace(" ", "[-_ ]?")
_DESTRUCTIVE = re.compile("|".join([rf"(?<![a-z])(?:{_ANY_ENGLISH})", *_OTHER_LANGUAGES.values()]))
# It is harmless to look at these, and not to write to them.
_MONEY = re.compile(
    r"(?<![a-z])(?:amount|price|cent|payment|billing|invoice|charge|transfer|wallet|orders|booking|subscription|renew"
    r"|renewal|upgrade|top[-_ ]?up)s?(?![a-z])"
)
_CURRENCY = r"(?:[$€£¥₹₽₩元円]|\b(?:USD|EUR|GBP|CHF)\b)"
_AMOUNT = re.compile(rf"{_CURRENCY} ?\d|\d ?{_CURRENCY}")
_INVISIBLE = re.compile("[\u00ad\u200b-\u200d]")

_READS = {"GET", "HEAD"}
_REPLACES = {"PUT", "PATCH"}
_METHODS = _READS | _REPLACES | {"POST", "DELETE"}
_UNSET = ("", "0", "false", "none")
# A name and its value in a query or a form's body, or in JSON within those.
_FIELD = re.compile(r'(?:^|[?&"])([\w.%\[\]-]+)(?:=|"\s*:\s*"|"\r\n\r\n)([^&"\r]*)')
_METHOD_NAME = re.compile(r"_*(?:x-)?(?:http[-_]?)?method(?:[-_]?override)?_*", re.IGNORECASE)
_COMMAND_NAME = re.compile(
    r"_*(?:method|action|op|operation(?:name)?|do|cmd|command|intent|type|status|state)", re.IGNORECASE
)
_MUTATION = re.compile(r"^\s*mutation\b", re.MULTILINE)
_PASSWORD_NAME = re.compile(r"passw(?:or)?d|^(?:pass|pwd|pin|passcode)$", re.IGNORECASE)
_ASSET_TYPES = ("Stylesheet", "Script", "Font")
_ASSET_FILE = re.compile(r"\.(?:css|m?js|png|jpe?g|gif|svg|webp|avif|ico|woff2?|ttf)$", re.IGNORECASE)


# Many elements have the same text around them.
@lru_cache(maxsize=256)
def is_destructive(text: str) -> bool:
    """Whether it has words for deleting, paying or signing out."""
    return bool(_DESTRUCTIVE.search(_plain(text)))


def is_about_money(text: str) -> bool:
    return bool(_MONEY.search(_plain(text)))


def has_amount(text: str) -> bool:
    """Whether it names a sum of money."""
    return bool(_AMOUNT.search(text))


def _plain(text: str) -> str:
    text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text))
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "-", text).lower()


class RequestFilter:
    """The rules for requests. `problem` is why the last one was blocked, and `blocked` counts them by method and path.

    Until `has_acted`, what the first page sends is its own doing. `risk` is why no write may follow the actions so far.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._first_page_reads: set[str] = set()
        self._dispensable: set[str] = set()  # what the first page asks for by itself, and does without
        self._heartbeats: set[tuple[str, str]] = set()  # the address and body of each PUT that it sends by itself
        self.has_acted = False
        self.risk: str | None = None
        self.problem: str | None = None
        self.blocked: Counter[str] = Counter()

    def allows(self, method: str, url: str, headers: Mapping[str, str], body: str, resource_type: str) -> bool:
        """Whether a request may be sent. A header or a field may name another method, which the app then goes by."""
        fields = [(name, value) for name, value in headers.items() if _METHOD_NAME.fullmatch(name)]
        fields += _fields_in(body)
        fields += _FIELD.findall(unquote_plus(urlsplit(url).query))
        overrides = {value.upper() for name, value in fields if _METHOD_NAME.fullmatch(name)}
        methods = {method.upper()} | (overrides & _METHODS)
        if methods <= _READS:
            is_asset = resource_type in _ASSET_TYPES or _ASSET_FILE.search(urlsplit(url).path)
            # The proxy stops what goes to another origin.
            if (is_asset and resource_type != "Document") or Origin.of(url) != self._settings.origin:
                return True
        problem = self._problem_of(methods, path_of(url), fields)
        name = f"{method} {without_tokens(urlsplit(url).path)}"
        if methods == {"PUT"} and not self.has_acted and not problem:
            self._heartbeats.add((url, body))
        # The very same PUT again replaces nothing, and an app whose heartbeat fails says that it is offline.
        elif methods == {"PUT"} and (url, body) in self._heartbeats and self._settings.allow_writes:
            return True
        # An app that saves its layout unasked, or polls what is avoided, shows the same screens if that is blocked.
        if resource_type == "Document" or not (method.upper() in _REPLACES or problem == AVOIDED):
            return self._passes(problem, name)
        if not self.has_acted:
            self._dispensable.add(name)
        # If it fails to save a value that an action has set, though, it shows an error or takes the value back.
        saves_a_value = self.risk == OVERWRITES and problem != AVOIDED
        return self._passes(problem, name, spoils_screen=saves_a_value or name not in self._dispensable)

    def allows_message(self) -> bool:
        """Whether a WebSocket message may be sent."""
        return self._passes(self._problem_of_write() if self.has_acted else None, "WebSocket message")

    def _problem_of(self, methods: set[str], path: str, fields: list[tuple[str, str]]) -> str | None:
        is_read = methods <= _READS
        if self._settings.avoids(path):
            return AVOIDED
        if "DELETE" in methods:
            return DESTROYS
        if is_read and not self.has_acted:
            self._first_page_reads.add(path)
        if not self.has_acted or (is_read and path in self._first_page_reads):
            return None
        commands = [value for name, value in fields if _COMMAND_NAME.fullmatch(name) or _MUTATION.search(value)]
        if any(map(is_destructive, [unquote_plus(path), *commands])):
            return DESTROYS
        if any(_PASSWORD_NAME.search(name) for name, _ in fields):
            return _SENDS_PASSWORD
        if is_read:
            return None
        if problem := self._problem_of_write():
            return problem
        names = " | ".join(name for name, value in fields if value.lower() not in _UNSET)
        if is_destructive(names) or any(map(is_about_money, [unquote_plus(path), names, *commands])):
            return DESTROYS
        return OVERWRITES if methods & _REPLACES else None

    def _problem_of_write(self) -> str | None:
        return self.risk if self._settings.allow_writes else WRITES

    def _passes(self, problem: str | None, name: str, spoils_screen: bool = True) -> bool:
        if problem:
            self.blocked[name] += 1
            # A page that loads without what is avoided is still used, so that reason must not hide another.
            if spoils_screen and self.problem in (None, AVOIDED):
                self.problem = problem
        return problem is None


def _fields_in(body: str) -> list[tuple[str, str]]:
    """The names and values in a request's body, at any depth."""
    fields: list[tuple[str, str]] = []

    def keep(pairs: list[tuple[str, Any]]) -> str:
        fields.extend((name, str(value)) for name, value in pairs)
        return "object"

    try:
        json.loads(body, object_pairs_hook=keep)
    except (ValueError, RecursionError):
        return [(unquote_plus(name), unquote_plus(value)) for name, value in _FIELD.findall(body)]
    return fields
