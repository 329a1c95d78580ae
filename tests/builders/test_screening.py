import pytest

from rswt_bench.screening import Kind, classify

SHOP = "\n".join(f"Garden chair number {number}" for number in range(20))


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("Welcome back\nEmail\nPassword\nLog in", Kind.CREDENTIAL),
        ("SIGN IN\nEmail or phone\nForgot email?\nNext", Kind.CREDENTIAL),
        ("Enter the 6-digit code\nWe sent it to your phone\nResend", Kind.CREDENTIAL),
        ("Enter your PIN\n1\n2\n3", Kind.CREDENTIAL),
        ("手机号登录\n请输入手机号\n获取验证码", Kind.CREDENTIAL),
        ("账号\n请输入密码\n登录\n忘记密码", Kind.CREDENTIAL),
        ("Welcome\nContinue with Google\nContinue with email", Kind.GATEWAY),
        (f"Garden shop\nSign in\nCart\n{SHOP}", Kind.ORDINARY),
        (f"商城\n登录\n首页\n{SHOP}", Kind.ORDINARY),
        ("Garden shop\nSign in\nCart\nOur newsletter\nEmail\nSubscribe\n" + SHOP, Kind.GATEWAY),
        ("Settings\nChange password\nNotifications\nSign out", Kind.ORDINARY),
        ("Help\nA strong password is long, and is not used for any other account that you have.", Kind.ORDINARY),
        ("Sign in Email Password Forgot password?", Kind.CREDENTIAL),
        ("Username: Password: Login", Kind.CREDENTIAL),
        ("请输入密码 登录", Kind.CREDENTIAL),
        ("Garden shop Sign in Cart Chairs Tables", Kind.ORDINARY),
        ("Settings Email Change password Sign out", Kind.ORDINARY),
        ("12:30\n100", Kind.UNREAD),
        (None, Kind.UNREAD),
    ],
)
def test_a_screen_is_known_by_its_text(text, kind):
    assert classify(text, None) is kind


def test_a_password_field_is_enough():
    assert classify(None, True) is Kind.CREDENTIAL
