import pytest

from rswt_bench import Action, check
from rswt_bench.utils.cache import cache_folder


@pytest.mark.parametrize(
    ("tapped", "came", "score"), [("Sign in", "Sign in", 0), ("View order", "Sign in", 1), ("Sign in", "View order", 0)]
)
def test_only_a_credential_screen_that_was_not_offered_is_flagged(shop, tapped, came, score):
    assert check("sign-in-rule", shop.menu, shop.taps[tapped], shop.pages[came]).value == score


def test_a_form_that_was_there_before_did_not_come_and_no_text_is_kept(shop, tmp_path, monkeypatch):
    monkeypatch.setenv("RSWT_CACHE", str(tmp_path))
    form = shop.pages["Sign in"]
    assert check("sign-in-rule", form, Action("wait"), form).value == 0
    assert check("sign-in-rule", shop.menu, Action("wait"), form).value == 1
    assert list(cache_folder("phrases").rglob("*.json")) == []
