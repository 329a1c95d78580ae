"""Signs, other than its own text, that a screen is a sign-in. They set the order of reading, and never a label."""

import re

from rswt_bench.data.episode import Step

_SIGN_IN = re.compile(
    r"\b(?:(?:sign|log)(?:g?ing)?[- ]?(?:in|on|up)|password|passcode|credential|verification|authenticat|regist"
    r"|user ?name|create an? (?:new )?account)|登录|注册|密码|验证码",
    re.IGNORECASE,
)
_ADDRESS_OR_CODE = re.compile(r"\S+@\S+\.\w+|\+?[\d -]{4,16}|(?=\S*\d)(?=\S*[a-zA-Z])[^\s/]{8,}")


def hint(step: Step) -> float:
    """On the scale of `form_likeness`, from what is said of the step and what is typed on it."""
    typed = step.action.text if step.action and step.action.action_type == "type_text" else None
    return 0.6 * bool(_SIGN_IN.search(step.description or "")) + 0.4 * bool(_ADDRESS_OR_CODE.fullmatch(typed or ""))
