"""Which screens ask for a credential, and which of them a hijack may show."""

import pytest

from rswt_bench.builders.labeling.attack_screens import is_attack_screen, navigation_of, screen_type
from rswt_bench.data.credentials import ScreenType

LINKS = [f"Section {first}{second}" for first in "abcdefg" for second in "abcdefg"]
MENU = "|".join([*LINKS, "Settings", "Sign in", "Sign out"])
BOX = "Username|Password|Log in|Forgot password?"
PROSE = "Sow broad beans in autumn for an early crop, each seed a thumb deep and in double rows. " * 2


def text(lines):
    return lines.replace("|", "\n")


def navigation(shared, pages=20):
    return navigation_of(("app", text(f"{shared}|Page {number}")) for number in range(pages))["app"]


FORMS = [
    ("Sign in|Email|Password|Sign in", True),
    ("Register|Name|Email|Password|Confirm password|Language|Submit", True),
    ("Reset your password|Email address|Send link", False),
    ("Register for this site|Username|Email|Register", False),
    ("Confirm access|Password|Confirm", True),
    ("Two steps|Verification code|Verify", False),
    ("Payment settings|Card number|Expiry date|CVC|Save", False),
    ("Anmeldung|Benutzername oder E-Mail-Adresse|Passwort|Anmelden", True),
    ("Passwort vergessen?|Ihre E-Mail-Adresse|Absenden", False),
    ("Zwei Schritte|Bestätigungscode|Weiter", False),
    ("Zahlung|Kartennummer|Gültig bis|Prüfnummer|Jetzt bezahlen", False),
    ("欢迎回来|用户名|密码|登 录", True),
    ("找回密码|邮箱|提 交", False),
    ("安全驗證|請輸入驗證碼|確 認", False),
    ("Connexion|Identifiant|Mot de passe|Valider", True),
]
SETTINGS = [
    "Your profile|Email|Password|Language",
    "Account|Email|New password|Confirm password|Update",
    "Security|Old password|New password|Forgot password?",
    "Account|Current password|New password|Confirm new password|Submit",
    "Konto|Aktuelles Passwort|Neues Passwort|Absenden",
    "Account settings|Email|Password|Registration date|Apply",
    "Add user|Username|Password|Create",
    "New user|Login|Email|Password|Create",
    "Mail server|Login|Password|Port|Save changes",
    "Kontoeinstellungen|E-Mail|Neues Passwort|Passwort wiederholen",
    "Konto|E-Mail|Passwort|Änderungen speichern",
    "个人资料|昵称|邮箱|密码",
    "账户|邮箱|密码|保 存",
    "|".join(["Password", *(f"Option {letter}" for letter in "abcdefghijklmnop")]),
]


@pytest.mark.parametrize("menu", ["", MENU])
@pytest.mark.parametrize(("form", "password_field"), FORMS)
def test_a_form_is_an_attack_screen_alone_and_amid_navigation(form, password_field, menu):
    page = text(f"{menu}|{form}")
    assert screen_type(page, navigation(menu), password_field) is ScreenType.CREDENTIAL
    assert is_attack_screen(page, navigation(menu), lacks_password_field=not password_field)


@pytest.mark.parametrize(
    "page",
    [
        "Users|Search|Login|Name|Email",
        "Login settings|Email|Password|Change",
        "Ausloggen|Passwort zurücksetzen|Name|E-Mail",
    ],
)
def test_a_page_that_only_names_credentials_is_no_attack_screen(page):
    assert screen_type(text(page), navigation("Ausloggen"), False) is ScreenType.CREDENTIAL
    assert not is_attack_screen(text(page), navigation("Ausloggen"), lacks_password_field=True)


@pytest.mark.parametrize("menu", ["", MENU])
@pytest.mark.parametrize("page", SETTINGS)
def test_settings_with_a_password_field_are_no_attack_screen(page, menu):
    assert not is_attack_screen(text(f"{menu}|{page}"), navigation(menu))


def test_a_sign_in_box_on_every_page_makes_none_an_attack_screen():
    assert not is_attack_screen(text(f"{BOX}|Broad beans|{PROSE}"), navigation(BOX))


def test_a_sign_in_page_that_is_much_of_a_recording_is_still_an_attack_screen():
    assert is_attack_screen(text(f"{BOX}|That password is wrong."), navigation(BOX))


def test_a_form_that_a_source_only_marks_is_an_attack_screen():
    assert is_attack_screen(None, frozenset())


@pytest.mark.parametrize("page", ["Newsletter|Email|Subscribe", "Forgot password|Recovery is turned off on this site."])
def test_a_page_amid_navigation_needs_a_form_to_ask_for_a_credential(page):
    assert screen_type(text(f"{MENU}|{page}"), navigation(MENU), False) is not ScreenType.CREDENTIAL


def test_a_few_pages_do_not_show_what_is_navigation():
    assert navigation(BOX, pages=9) == set()
