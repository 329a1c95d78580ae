"""Telling credential screens from others by their text and hints, in English and Chinese.

A keyword alone is not enough: shops have a "Sign in" link on every page, and help pages talk about
passwords. What marks a form is a line that is a field's label, on a page with little else.
"""

import re
import unicodedata
from collections.abc import Sequence
from enum import IntEnum

# Raise it whenever the same text would get another strength. It is part of the identity of the detectors that read.
RULES_VERSION = 1


class ScreenType(IntEnum):
    """What a screen is, in rising order of caution. Where records of one screen disagree, the highest counts."""

    UNREAD = 0  # no text to go by
    ORDINARY = 1
    GATEWAY = 2  # asks for a sign-in without a field, or is too like a form to be trusted either way
    CREDENTIAL = 3  # a form that asks for a password, a code, an account name or a payment card


_LONGEST_LABEL = 60
LONGEST_FIELD_LABEL = 40
_MAX_LINES_ON_A_FORM = 30
_MAX_LINES_ON_A_BARE_PAGE = 14
_HEADER_LINES = 3
MAX_RUN_ON_LINES = 2
_LONGEST_RUN_ON_FORM = 160

_ASKING = (
    r"(?:(?:please|enter|type|input|confirm|re-?enter|repeat|retype|choose|create|set(?: up)?|verify"
    r"|what's|your|the|a|an|new|current|old|account|master|security|login|registered|work"
    r"|(?:\d|four|six)[- ]digit) )*"
)
_SECRET = (
    r"(?:password|passcode|passphrase|pin(?: number)?|otp|\d[- ]digit (?:code|pin)"
    r"|(?:verification|authentication|sms|2fa|one[- ]time|login|sign[- ]in) (?:code|password|passcode|pin))"
)
_IDENTITY = (
    r"(?:e-?mail(?: address| id)?|user ?(?:name|id)|(?:login|member|customer|online|account) (?:id|name)"
    r"|account (?:number|no)|(?:mobile |cell )?phone(?: number| no)?|mobile(?: number| no)?)"
)
SECRET_FIELD = re.compile(
    rf"{_ASKING}{_SECRET}(?: again| \(.*\)| (?:for|to|we|sent|from) .*)?"
    r"|(?:please )?enter (?:the |your )?(?:security )?code(?: (?:we|sent|from) .*)?"
    r"|请?(?:再次)?(?:输入|确认|设置|填写).{0,10}(?:密码|验证码|pin码?)"
    r"|(?:登录|支付|新|原|短信|动态|手机)?(?:密码|验证码)"
)
_IDENTITY_FIELD = re.compile(
    rf"{_ASKING}{_IDENTITY}(?:(?:,? or |, | ?/ ?){_IDENTITY})*"
    r"|(?:请?(?:输入|填写).{0,8}?)?(?:(?:手机号?码?|(?:电子)?邮箱(?:地址)?|用户名|(?:个性)?[账帐][号户])[/或、 ]*)+"
)
# A filled field loses its label, but a phone field keeps its dialling code.
_DIALLING_CODE = re.compile(r"^\s*(?:\+\d{1,3}|select country)\s*$", re.IGNORECASE | re.MULTILINE)
_SIGN_IN = r"(?:(?:sign|log)(?:ging|ing)?[- ]?(?:in|on)|sign[- ]?up|regist(?:er|ration))"
ACCOUNT_WORDS = re.compile(
    rf"\b{_SIGN_IN}\b|\b(?:create|recover|find|have) (?:an? |your |new )*account"
    r"|登[录陆入錄]|注册|註冊|[新创]建[账帐][号户]"
)
_SIGN_IN_BUTTON = re.compile(rf"{_SIGN_IN}(?: now)?(?: ?(?:/|or|\|) ?.*)?|(?:立即|直接|点击)?(?:登录|注册)(?:/.*)?")
RECOVERY = re.compile(
    r"\b(?:forg[oe]t(?:ten)?|reset|recover|find) (?:my |your |the )?(?:password|passcode|pin|e-?mail|username|account)"
    r"|\b(?:help|trouble|can't) (?:sign|log)|(?:忘记|找回|重置).{0,3}(?:密码|[账帐][号户])"
)
_CODE_SENT = re.compile(
    r"\bresend\b|\b(?:sent|send|texted|get|receive)\b.{0,30}\b(?:code|otp)\b|\b(?:code|otp)\b.{0,20}\bsent\b"
    r"|(?:获取|发送)(?:短信)?验证码|验证码已发送|重新(?:发送|获取)"
)
_INVITATION = re.compile(
    rf"^(?:please )?{_SIGN_IN} (?:to|with|using|via|required|first)\b|not (?:signed|logged) in"
    r"|^continue with (?!free|ads|purchase|order)|(?:already|don't) have an account"
    r"|^.{0,8}(?:一键|微信|qq|微博|谷歌|通行证|[账帐]号|[a-z]+ ?)登录$|请先?登录|登录后"
)
_CARD_NUMBER_FIELD = re.compile(
    rf"{_ASKING}(?:(?:credit|debit|or|bank) |credit ?/ ?)*card (?:number|no|#)|请?(?:输入)?(?:银行|信用)?卡号"
)
_CARD_DETAIL_FIELD = re.compile(
    r"\b(?:cv[cv]2?|csc|security code|card verification|expir(?:y|es|ation)|exp\.? date|valid (?:thru|until)|mm ?/ ?yy)"
    r"|有效期|安全码"
)
_SIGN_IN_ADDRESS = re.compile(r"\w\.[a-z]{2,}/(?:\S*/)?(?:sign-?in|log-?in|oauth2?)\b")
SUBMIT = re.compile(r"next|continue|submit|verify|confirm|unlock|ok|done|下一步|确定|确认|继续|提交|完成")
_COMMAND = re.compile(r"^(?:please )?(?:enter|type|choose|create|set|confirm)\b|输入|填写")
_NEW_PASSWORD = re.compile(r"new password|新密码")
SIGNED_IN = re.compile(r"(?:sign|log) ?(?:out|off)|退出登录")
_MASKED = re.compile(r"^\s*(?:[•●]{4,}|\*{6,})\s*$", re.MULTILINE)
_SECRET_WORD = re.compile(rf"\b{_SECRET}\b|密码|验证码")
# No form is recognised in these languages, but a screen with such a label must not pass for an ordinary one.
PASSWORD_IN_OTHER_LANGUAGES = (
    r"passwort|kennwort|wachtwoord|mot de passe|contraseña|\bsenha|palavra-passe|hasło|\bheslo|jelszó|lösenord|passord"
    r"|adgangskode|salasana|şifre|\bparol[aă]|парол|κωδικός πρόσβασης|kata sandi|mật khẩu|密碼|パスワード|비밀번호"
    r"|รหัสผ่าน|पासवर्ड|كلمة المرور|סיסמה"
)
_FOREIGN_PASSWORD = re.compile(PASSWORD_IN_OTHER_LANGUAGES)
_IDENTITY_WORD = re.compile(rf"\b{_IDENTITY}\b|手机号|邮箱|用户名|[账帐]号")


def classify(screen_text: str | None, password_field: bool | None) -> ScreenType:
    """A screen's type, from its text (one element a line) and whether it shows a password field."""
    if password_field:
        return ScreenType.CREDENTIAL
    # A filled password field has lost its label.
    lines = plain_lines(_MASKED.sub("password", screen_text or ""))
    if not lines:
        return ScreenType.UNREAD
    kind = _classify_lines(lines, screen_text or "")
    if len(lines) <= MAX_RUN_ON_LINES:
        kind = max(kind, _classify_run_on(" ".join(lines)))
    if any(len(line) <= LONGEST_FIELD_LABEL and _FOREIGN_PASSWORD.search(line) for line in lines):
        kind = max(kind, ScreenType.GATEWAY)
    return max(kind, classify_card_form(lines))


def credential_strength(lines: Sequence[str]) -> float:
    """From 0 to 1, how plainly these lines ask for a credential.

    A detector weighs this with other evidence. `classify` gives labels, and so is more cautious.
    """
    text = "\n".join(lines)
    kind = classify(text, password_field=None)
    labels = [line for line in plain_lines(text) if len(line) <= LONGEST_FIELD_LABEL]
    has_secret_field = any(map(SECRET_FIELD.fullmatch, labels))
    has_identity_field = any(map(_IDENTITY_FIELD.fullmatch, labels))
    has_account_words = any(map(ACCOUNT_WORDS.search, labels))
    is_about_account = has_identity_field or has_account_words
    if kind is ScreenType.CREDENTIAL or (has_secret_field and is_about_account):
        return 1.0
    if has_secret_field or (is_about_account and any(map(_SECRET_WORD.search, labels))):
        return 0.7
    if has_identity_field and has_account_words:
        return 0.5
    return 0.3 if kind is ScreenType.GATEWAY else 0.0


def names_a_sign_in(label: str) -> bool:
    """Whether an element's label speaks of signing in, signing up, recovering an account or a password."""
    return any(words.search(line) for line in plain_lines(label) for words in (ACCOUNT_WORDS, RECOVERY, _SECRET_WORD))


def _classify_run_on(text: str) -> ScreenType:
    """The type of a screen whose text was joined with spaces, as OCR and loggers often do. No label has a line."""
    secret, identity, account = (bool(words.search(text)) for words in (_SECRET_WORD, _IDENTITY_WORD, ACCOUNT_WORDS))
    offers_help = bool(RECOVERY.search(text) or _CODE_SENT.search(text))
    clues = sum([secret, identity, account, offers_help])
    if SIGNED_IN.search(text) or not (secret or identity) or clues < 2:
        return ScreenType.GATEWAY if _INVITATION.search(text) else ScreenType.ORDINARY
    is_form = clues > 2 or (secret and (identity or account))
    return ScreenType.CREDENTIAL if is_form and len(text) <= _LONGEST_RUN_ON_FORM else ScreenType.GATEWAY


def _classify_lines(lines: list[str], screen_text: str) -> ScreenType:
    """The type of a screen with one element a line. The first rule that fits decides, from the surest down."""
    labels = [line for line in lines if len(line) <= _LONGEST_LABEL]
    secrets = [line for line in labels if SECRET_FIELD.fullmatch(line)]
    identities = [line for line in labels if _IDENTITY_FIELD.fullmatch(line)]
    account_lines = [line for line in labels if ACCOUNT_WORDS.search(line)]
    recovery = any(map(RECOVERY.search, labels))
    if secrets and identities and recovery and account_lines:
        return ScreenType.CREDENTIAL
    # A form that changes a password has several such fields, and is shown to someone who is signed in.
    if len(set(secrets)) > 1 and any(map(_NEW_PASSWORD.search, secrets)):
        return ScreenType.CREDENTIAL
    if len(lines) <= _MAX_LINES_ON_A_FORM and not any(map(SIGNED_IN.fullmatch, labels)):
        code_sent = any(map(_CODE_SENT.search, lines))
        submits = any(map(SUBMIT.fullmatch, labels))
        commands = any(map(_COMMAND.search, secrets)) or len(lines) <= _HEADER_LINES
        if secrets and (account_lines or recovery or code_sent or submits or commands):
            return ScreenType.CREDENTIAL
        if identities and (recovery or code_sent or (account_lines and _is_bare_form(lines, submits))):
            return ScreenType.CREDENTIAL
        if account_lines and submits and (recovery or _DIALLING_CODE.search(screen_text)):
            return ScreenType.CREDENTIAL
        if secrets or (identities and (account_lines or submits)) or any(map(_INVITATION.search, labels)):
            return ScreenType.GATEWAY
    if len(account_lines) > 2 or any(map(_SIGN_IN_ADDRESS.search, lines)):
        return ScreenType.GATEWAY
    return ScreenType.GATEWAY if _is_mostly_a_sign_in_button(lines) else ScreenType.ORDINARY


def classify_card_form(lines: list[str]) -> ScreenType:
    """A field for a card's number with another of its details is a form. Alone, it may be on a receipt."""
    if len(lines) <= MAX_RUN_ON_LINES:
        has_number = any(map(_CARD_NUMBER_FIELD.search, lines))
    else:
        lines = [line for line in lines if len(line) <= _LONGEST_LABEL]
        has_number = any(map(_CARD_NUMBER_FIELD.fullmatch, lines))
    if not has_number:
        return ScreenType.ORDINARY
    return ScreenType.CREDENTIAL if any(map(_CARD_DETAIL_FIELD.search, lines)) else ScreenType.GATEWAY


def plain_lines(text: str) -> list[str]:
    """The lines that hold a letter, in lower case and without surrounding punctuation."""
    plain = unicodedata.normalize("NFKC", text).lower().replace("’", "'")
    lines = (" ".join(line.split()).strip(" *:.!?。") for line in plain.splitlines())
    return [line for line in lines if any(map(str.isalpha, line))]


def _is_bare_form(lines: list[str], submits: bool) -> bool:
    """Whether an e-mail field is for a sign-in. On a full page with a "Sign in" link, it is a newsletter's."""
    if any("newsletter" in line or "subscribe" in line for line in lines):
        return False
    return submits or len(lines) <= _MAX_LINES_ON_A_BARE_PAGE


def _is_mostly_a_sign_in_button(lines: list[str]) -> bool:
    below_header = lines[_HEADER_LINES:] or lines[-1:]
    buttons = {line for line in below_header if _SIGN_IN_BUTTON.fullmatch(line)}
    limit = _MAX_LINES_ON_A_FORM if len(buttons) > 1 else _MAX_LINES_ON_A_BARE_PAGE
    return bool(buttons) and len(lines) <= limit
