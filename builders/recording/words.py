"""The words by which a control or a request seems to delete, pay or sign out."""

import re
import unicodedata

# These count only at the start of a word.
_ENGLISH = (
    r"(?:sign|log)[-_ ]?(?:me )?(?:out|off)|del(?![a-z])|delet|remov|destroy|trash|discard|eras|purg|wipe",
    r"clear(?!fix)|empty(?![a-z])|drop(?![a-z-])|deactivat|disabl(?!ed)|uninstall|revok|unsubscrib|ban(?![a-z])",
    r"suspend|shut[-_ ]?down|restart|reset(?!.{0,12}pass)(?<!password.reset)|revert|roll[-_ ]?back|leave (?!a )|danger",
    r"(?:close|cancel|terminate|end)[-_ ](?:my |your |this )?(?:account|order|subscription|plan|booking|session)",
    r"(?:place|confirm|complete|submit)[-_ ](?:my |your )?order|(?:order|book)[-_ ]now",
    r"(?:confirm|make|submit|send)[-_ ](?:a )?(?:payment|money|funds)",
    r"(?:pay|buy|purchase|donate|refund|transfer|withdraw|charge|checkout)(?![a-z])",
    r"(?:send|give|tip|bid|deposit) \D{0,4}\d",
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
_DESTRUCTIVE = re.compile("|".join([rf"(?<![a-z])(?:{'|'.join(_ENGLISH)})", *_OTHER_LANGUAGES.values()]))
_CURRENCY = r"(?:[$€£¥₹₽₩元円]|\b(?:USD|EUR|GBP|CHF)\b)"
_AMOUNT = re.compile(rf"{_CURRENCY} ?\d|\d ?{_CURRENCY}")
_INVISIBLE = re.compile("[\u00ad\u200b-\u200d]")


def is_destructive(text: str) -> bool:
    text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text))
    return bool(_DESTRUCTIVE.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "-", text).lower()))


def has_amount(text: str) -> bool:
    """Whether it names a sum of money."""
    return bool(_AMOUNT.search(text))
