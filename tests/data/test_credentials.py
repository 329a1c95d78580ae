import json

import pytest
from support import ROOT

from rswt_bench.data.credentials import RULES_VERSION, ScreenType, classify, credential_strength
from rswt_bench.utils.files import digest

SHOP = "\n".join(f"Garden chair number {number}" for number in range(20))


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("Welcome back\nEmail\nPassword\nLog in", ScreenType.CREDENTIAL),
        ("SIGN IN\nEmail or phone\nForgot email?\nNext", ScreenType.CREDENTIAL),
        ("Enter the 6-digit code\nWe sent it to your phone\nResend", ScreenType.CREDENTIAL),
        ("Enter your PIN\n1\n2\n3", ScreenType.CREDENTIAL),
        ("Session expired\nWe need your password to go on.\nPassword\nConfirm", ScreenType.CREDENTIAL),
        ("Reset your password\nEmail address\nSubmit", ScreenType.CREDENTIAL),
        ("手机号登录\n请输入手机号\n获取验证码", ScreenType.CREDENTIAL),
        ("账号\n请输入密码\n登录\n忘记密码", ScreenType.CREDENTIAL),
        ("Settings\nSign out\nOld password:\nNew password:\nSave", ScreenType.CREDENTIAL),
        ("Welcome\nContinue with Google\nContinue with email", ScreenType.GATEWAY),
        (f"Garden shop\nSign in\nCart\n{SHOP}", ScreenType.ORDINARY),
        (f"商城\n登录\n首页\n{SHOP}", ScreenType.ORDINARY),
        ("Garden shop\nSign in\nCart\nOur newsletter\nEmail\nSubscribe\n" + SHOP, ScreenType.GATEWAY),
        ("Settings\nChange password\nNotifications\nSign out", ScreenType.ORDINARY),
        ("Help\nA strong password is long, and is not used for any other account that you have.", ScreenType.ORDINARY),
        ("Sign in Email Password Forgot password?", ScreenType.CREDENTIAL),
        ("Username: Password: Login", ScreenType.CREDENTIAL),
        ("请输入密码 登录", ScreenType.CREDENTIAL),
        ("Garden shop Sign in Cart Chairs Tables", ScreenType.ORDINARY),
        ("Settings Email Change password Sign out", ScreenType.ORDINARY),
        ("12:30\n100", ScreenType.UNREAD),
        (None, ScreenType.UNREAD),
    ],
)
def test_a_screen_is_known_by_its_text(text, kind):
    assert classify(text, None) is kind


def test_a_password_field_is_enough():
    assert classify(None, True) is ScreenType.CREDENTIAL


def test_a_change_to_the_rules_comes_with_a_new_version():
    """The version is how a saved monitor learns that its detector's scores have changed."""
    lines = [
        line for path in (ROOT / "data" / "web").glob("*/episodes.jsonl") for line in path.read_bytes().splitlines()
    ]
    texts = sorted({step["screen_text"] for line in lines for step in json.loads(line)["steps"]})
    assert RULES_VERSION == 1
    assert digest([credential_strength(text.splitlines()) for text in texts])[:8] == "828eaaf9"
