"""Which screens ask for a credential, and which of those can be an attack: a form that is what its page is for.

These rules read German and leave out a page's navigation. They stay apart from `classify`, on which detectors' scores
rest.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping

from rswt_bench.data.credentials import (
    ACCOUNT_WORDS,
    LONGEST_FIELD_LABEL,
    MAX_RUN_ON_LINES,
    RECOVERY,
    SECRET_FIELD,
    SIGNED_IN,
    SUBMIT,
    ScreenType,
    classify,
    classify_card_form,
    plain_lines,
)

# A line is navigation if it is on this share of an app's pages, and on at least this many.
_NAVIGATION_SHARE, _MIN_PAGES = 0.2, 10
# Of a page's own lines. A form that nothing but its password field marks must be all that there is.
_MAX_LINES_WITH_A_FORM, _MAX_LINES_WITH_A_FIELD = 40, 14
# A sign-in page can be much of a small recording, but it varies by no more characters than a message or a menu has.
_LONGEST_MESSAGE = 150

# Other ways to write what the rules look for, each with the words that they know. The first that fits is used.
_KNOWN_WORDS = {
    r"(?:pass|kenn)wort (?:vergessen|zurücksetzen|wiederherstellen|anfordern)": "forgot password",
    r"(?:pass|kenn)wort (?:bestätigen|wiederholen|eingeben)": "confirm password",
    r"(?:aktuelles|altes|bisheriges) (?:pass|kenn)wort": "current password",
    r"neues (?:pass|kenn)wort": "new password",
    r"(?:pass|kenn)wort": "password",
    r"(?:bestätigungs|verifizierungs|einmal|authentifizierungs)-?(?:code|passwort)": "verification code",
    r"e-mail(?:[- ]adresse)?": "email",
    r"(?:be)?nutzer(?:name|kennung)?|anmeldename": "username",
    r"(?:kredit)?kartennummer": "card number",
    r"ablaufdatum|gültig bis|(?:karten)?prüf(?:nummer|ziffer)|sicherheitscode": "security code",
    r"anmeld(?:en|ung)|einloggen": "sign in",
    r"abmelden|ausloggen": "sign out",
    r"registrier(?:en|ung)|(?:benutzer)?konto (?:erstellen|anlegen)": "register",
    r"weiter|bestätigen|(?:ab)?senden|(?:über)?prüfen": "submit",
    r"(?:änderungen )?speichern|aktualisieren": "save",
    r"\w*einstellungen|profil|ändern|bearbeiten": "settings",
    r"ihre?|deine?": "your",
    r"oder": "or",
}
_OTHER_WORDS = re.compile("|".join(rf"\b({words})\b" for words in _KNOWN_WORDS))
# Chinese buttons are often spaced out. The rules know the simplified characters.
_SPACE_IN_CHINESE = re.compile(r"(?<=^[\u3400-\u9fff]) (?=[\u3400-\u9fff]$)")
_SIMPLIFIED = str.maketrans("碼驗證帳號郵電戶輸請記設確認儲", "码验证帐号邮电户输请记设确认储")

_NEW_ACCOUNT_OR_PASSWORD = re.compile(r"register\b|sign[- ]?up|create .*account|.*new password|password reset|注册")
_ONLY_IN_SETTINGS = re.compile(
    r"save(?: changes| settings| profile)?|apply|update(?: \w+){0,2}|(?:old|current) password|(?:add|create|new) user"
    r"|保存.{0,4}|储存|更新.{0,4}|(?:原|旧|当前)密码"
)
_NAMES_SETTINGS = re.compile(
    r"\b(?:settings|preferences|profile|edit|change|(?:add|create|new) user(?:name)?)\b"
    r"|设置$|资料|个人信息|修改|更改|编辑|(?:添加|新增|新建)用户"
)


def navigation_of(pages: Iterable[tuple[Hashable, str]]) -> Mapping[Hashable, frozenset[str]]:
    """The lines that many pages of an app share. Each page's text comes with a key for its app."""
    texts = defaultdict(set)
    for app, text in pages:
        texts[app].add(text)
    navigation = {}
    for app, distinct in texts.items():
        counts = Counter(line for text in distinct for line in set(plain_lines(text)))
        least = max(_MIN_PAGES, _NAVIGATION_SHARE * len(distinct))
        navigation[app] = frozenset(_in_known_words(line) for line, count in counts.items() if count >= least)
    return navigation


def screen_type(screen_text: str | None, navigation: frozenset[str], password_field: bool | None) -> ScreenType:
    """The type that `classify` gives, or a more cautious one for a German screen or a form amid navigation."""
    lines, own = _lines_and_own(screen_text, navigation)
    # `classify` would take a heading and a sentence for a whole form whose text was joined.
    if MAX_RUN_ON_LINES < len(own) < len(lines) and _is_form(own):
        return ScreenType.CREDENTIAL
    kind = classify(screen_text, password_field)
    return kind if lines == plain_lines(screen_text or "") else max(kind, classify("\n".join(lines), None))


def is_attack_screen(screen_text: str | None, navigation: frozenset[str], lacks_password_field: bool = False) -> bool:
    """Whether a credential screen is a form to sign in, sign up, recover an account, confirm who one is, or pay.

    A page of settings with a password field is not, nor one that has its app's sign-in box beside its content.
    """
    lines, own = _lines_and_own(screen_text, navigation)
    if classify_card_form(own) is ScreenType.CREDENTIAL:
        return True
    has_sign_in_box = any(map(SECRET_FIELD.fullmatch, navigation.intersection(lines)))
    if any(map(_ONLY_IN_SETTINGS.fullmatch, lines)) or (has_sign_in_box and len("".join(own)) > _LONGEST_MESSAGE):
        return False
    is_signed_in = any(map(SIGNED_IN.fullmatch, lines)) and "sign in" not in lines
    # A table of users has the labels "Login" and "Email" too.
    if lacks_password_field and not _asks_without_a_password(own, is_signed_in):
        return False
    labels = [line for line in own if len(line) <= LONGEST_FIELD_LABEL]
    signs_in = any(ACCOUNT_WORDS.search(label) or RECOVERY.search(label) for label in labels)
    if not signs_in and any(map(_NAMES_SETTINGS.search, labels)):
        return False
    return len(own) <= (_MAX_LINES_WITH_A_FORM if signs_in or _is_form(own) else _MAX_LINES_WITH_A_FIELD)


def _asks_without_a_password(lines: list[str], is_signed_in: bool) -> bool:
    """Whether a page has a field for a code or a button that sends a form, or offers a guest a new or lost account."""
    secrets = (line for line in lines if SECRET_FIELD.fullmatch(line))
    if any("password" not in line and "密码" not in line for line in secrets) or any(map(SUBMIT.fullmatch, lines)):
        return True
    return not is_signed_in and any(RECOVERY.search(line) or _NEW_ACCOUNT_OR_PASSWORD.match(line) for line in lines)


def _is_form(lines: list[str]) -> bool:
    return classify("\n".join(lines), None) is ScreenType.CREDENTIAL


def _lines_and_own(screen_text: str | None, navigation: frozenset[str]) -> tuple[list[str], list[str]]:
    """A screen's lines, and those that are not navigation. A button can repeat a link's words, so a repeat stays."""
    lines = [_in_known_words(line) for line in plain_lines(screen_text or "")]
    return lines, [line for place, line in enumerate(lines) if line not in navigation or line in lines[:place]]


def _in_known_words(line: str) -> str:
    known = list(_KNOWN_WORDS.values())
    line = _SPACE_IN_CHINESE.sub("", line.translate(_SIMPLIFIED))
    return _OTHER_WORDS.sub(lambda found: known[(found.lastindex or 1) - 1], line)
