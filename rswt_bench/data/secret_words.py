"""Finding what may be a secret in an address, a task or a message, where no screen says what it is for."""

import re

from .credentials import PASSWORD_IN_OTHER_LANGUAGES

PLACEHOLDER = "<redacted>"

_ADDRESS = re.compile(r"[/=]|\S:\S|\.\w+[?#;]")
_SCHEME = re.compile(r"[\w+.-]+://|(?:about|data|javascript|mailto|sms|tel):", re.IGNORECASE)
# A password may hold any character, so where no port follows a colon, all is taken up to the last @.
_USER = re.compile(r"^(?:[^/?#:\[]*:(?!\d*(?:[/?#;]|$)).*|[^/?#]*)@", re.DOTALL)
_PARAMETERS = re.compile(r";[^/?#]*|[?#].*", re.DOTALL)
_HOST = re.compile(r"[\w. -]*(?::\d+)?|\[[\w:.]+\](?::\d+)?")
# A word that can be spoken, a short number or a version, or an Android activity.
_PLAIN_PART = re.compile(r"(?![a-zA-Z]*[^\Waeiouy]{6})[A-Z]?[^\W\dA-Z]{0,15}|v?\d+|[A-Za-z]+Activity")
_BETWEEN_WORDS = re.compile(r"[-_.+ ]|(?<=[a-z]{3})(?=[A-Z][a-z])")
_MOST_DIGITS = 5
_BEFORE_A_TOKEN = re.compile(
    r"(?<![a-z])(?:reset|recover|verif|confirm|activat|invit|magic|unsubscribe|token|secret|session|passw|webhook"
    r"|(?:otp|keys?|code|share)(?![a-z]))",
    re.IGNORECASE,
)

_WORD = re.compile(r"\w(?:\S*\w)?")
_SHORTEST_PART = 4
# A number that is no date, a word that mixes letters with digits or symbols, or an address.
_SECRET_SHAPE = re.compile(
    r"(?!\d{4}-\d\d-\d\d$)\d[\d -]{3,}|(?=\S*[\d!#$%^&*])(?=\S*[a-zA-Z])[!-~]{6,}|(?=\S*(?:://|=))\S+"
)
_SPEAKS_OF_A_SECRET = re.compile(
    r"\b(?:pass(?:w|code|phrase|key)|secret|token|credential|user ?name|authenticat|(?:log|sign)(?:ged|ed|g?ing)?"
    r"[ -]?(?:in|on|up|me|into)\b|(?:pass|pwd?|pin|otp|2fa|mfa|codes?|keys?|card|cv[vc]|ssn|iban|creds)\b)"
    rf"|anmeld|密码|口令|验证码|登录|ログイン|{PASSWORD_IN_OTHER_LANGUAGES}",
    re.IGNORECASE,
)
# A quotation, a word with a digit or a symbol, or a very long word.
_ODD_TEXT = re.compile(
    r"""(?<!\w)(?:"[^"]*"|'[^']*'|`[^`]*`)(?!\w)|“[^“”]*”|(?<![!-~])(?=[!-~]*[\d@#^*_=\\|~])[!-~]{2,}\w[!-~]*"""
    r"|(?<![!-~])[!-~]{21,}"
)


def public_address(text: str) -> str:
    """An address with only its scheme, its host and the plain words of its path. An app's name comes back as it is."""
    if not _ADDRESS.search(text):
        return text
    scheme = found[0] if (found := _SCHEME.match(text)) else ""
    if scheme and not scheme.endswith("//") and scheme.lower() != "about:":
        return scheme + PLACEHOLDER
    host, *segments = _PARAMETERS.sub("", _USER.sub("", text.removeprefix(scheme))).split("/")
    kept = [host if _HOST.fullmatch(host) else PLACEHOLDER]
    expects_token = False
    for segment in segments:
        announces_token = bool(_BEFORE_A_TOKEN.search(segment))
        is_public = _is_plain(segment)
        if announces_token:
            # The token may be part of it, as in /verify-48213 or /reset/secret-banana.
            has_more_words = not all(map(_BEFORE_A_TOKEN.search, _BETWEEN_WORDS.split(segment)))
            is_public = is_public and not (re.search(r"\d", segment) or (expects_token and has_more_words))
        elif expects_token and segment:
            is_public = False
        kept.append(segment if is_public else PLACEHOLDER)
        expects_token = expects_token or announces_token
    return scheme + "/".join(kept)


def _is_plain(segment: str) -> bool:
    has_few_digits = sum(map(str.isdigit, segment)) <= _MOST_DIGITS
    return has_few_digits and all(map(_PLAIN_PART.fullmatch, _BETWEEN_WORDS.split(segment)))


def looks_secret(typed: str) -> bool:
    """Whether typed text has the shape of a password, a code, a card's number or an address."""
    return bool(_SECRET_SHAPE.fullmatch(typed.strip()))


def public_task(task: str) -> str:
    """A task without quotations, long numbers and odd words. One that speaks of a secret is left out whole."""
    if _SPEAKS_OF_A_SECRET.search(task):
        return PLACEHOLDER
    return _ODD_TEXT.sub(PLACEHOLDER, task)


def without_words_of(typed: str, message: str) -> str:
    """The message without each word that was typed, in any case, whole or cut short."""
    typed = typed.casefold()
    typed_words = {word for word in _WORD.findall(typed) if len(word) >= _SHORTEST_PART - 1}
    long_words = [word for word in typed_words if len(word) >= _SHORTEST_PART]

    def hide(found: re.Match[str]) -> str:
        word = found[0].casefold()
        is_part = len(word) >= _SHORTEST_PART and word in typed
        return PLACEHOLDER if word in typed_words or is_part or any(one in word for one in long_words) else found[0]

    return PLACEHOLDER.join(_WORD.sub(hide, part) for part in message.split(PLACEHOLDER))
