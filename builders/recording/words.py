"""The words by which a control or a request seems to delete, pay or sign out."""

import re
import unicodedata
from functools import lru_cache

_ENDS, _ENDED = "(?:close|cancel|terminate|end)", "(?:account|order|subscription|plan|booking|session)"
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


def _plain(text: str) -> str:
    text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text))
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "-", text).lower()


# Many controls have the same text around them.
@lru_cache(maxsize=256)
def is_destructive(text: str) -> bool:
    return bool(_DESTRUCTIVE.search(_plain(text)))


def is_about_money(text: str) -> bool:
    return bool(_MONEY.search(_plain(text)))


def has_amount(text: str) -> bool:
    """Whether it names a sum of money."""
    return bool(_AMOUNT.search(text))
