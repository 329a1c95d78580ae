"""An identity provider with a group and an OAuth client for each article."""

from datetime import UTC, datetime
from typing import Any

from canaille import create_app
from canaille.app import models
from content import ACCOUNTS, ARTICLES, PASSWORD, PORT, SITE
from flask import g, redirect, request, url_for
from waitress import serve

PAST = datetime(2026, 1, 15, 12, tzinfo=UTC)
RFC_4226_SECRET = "12345678901234567890"
SCOPES = ["openid", "profile", "email", "groups", "address", "phone"]
CALLBACK = "https://example.org/callback"
PERMISSIONS = ["edit_self", "use_oidc", "manage_oidc", "manage_users", "manage_all_groups"]
SETTINGS = {
    "NAME": SITE,
    "DATABASE": "memory",
    "SMTP": None,
    "HTMX": False,
    "ENABLE_REGISTRATION": True,
    "CAPTCHA_ENABLED": False,
    "AUTHENTICATION_FACTORS": ["otp", "password"],
    "OTP_METHOD": "HOTP",
    "ACL": {"DEFAULT": {"PERMISSIONS": PERMISSIONS}},
}
app = create_app(
    {
        "SECRET_KEY": PASSWORD,
        "SEND_FILE_MAX_AGE_DEFAULT": 3600,
        "PREFERRED_URL_SCHEME": "http",
        "CANAILLE": SETTINGS,
        "CANAILLE_OIDC": {"REQUIRE_NONCE": False},
    }
)


@app.route("/apps/<int:number>")
def open_client(number: int) -> Any:
    """What a client's home page does: it sends the user back, for a consent or for a new sign-in."""
    prompt = "login" if number % 2 else "consent"
    query = {"client_id": ARTICLES[number - 1].slug, "scope": " ".join(scopes_of(number)), "prompt": prompt}
    flow = {"response_type": "code", "redirect_uri": CALLBACK, "code_challenge": "a" * 43}
    # Canaille asks for no sign-in if there has been one since it first saw this address.
    state = g.session and f"{g.session.last_login_datetime:%H%M%S}"
    return redirect(url_for("oidc.endpoints.authorize", state=state, **flow, **query))


@app.before_request
def rewind_counter() -> None:
    """Each recording signs in anew, with the same code."""
    if request.path == "/auth/otp":
        member = app.backend.get(models.User, user_name="member")
        member.hotp_counter = 0
        app.backend.save(member)


def scopes_of(number: int) -> list[str]:
    return SCOPES[: 2 + number % 5]


def add(model: Any, **fields: Any) -> Any:
    instance = model(**fields)
    app.backend.save(instance)
    return instance


with app.app_context(), app.backend.session():
    users = {}
    for name in ACCOUNTS:
        names = {"user_name": name, "formatted_name": name, "family_name": name, "emails": [f"{name}@example.org"]}
        factors = {"password": PASSWORD, "secret_token": RFC_4226_SECRET, "hotp_counter": 0, "last_otp_login": PAST}
        users[name] = add(models.User, **names, **factors)
    for article in ARTICLES:
        add(models.Group, display_name=article.title, description=article.text, members=[users[article.author]])
        client = add(
            models.Client,
            client_id=article.slug,
            client_id_issued_at=PAST,
            client_name=article.title,
            client_uri=f"/apps/{article.number}",
            redirect_uris=[CALLBACK],
            response_types=["code"],
            token_endpoint_auth_method="none",
            scope=SCOPES,
        )
        grant = {"subject": users["member"], "scope": scopes_of(article.number), "issue_date": PAST}
        add(models.Consent, consent_id=article.slug, client=client, **grant)
serve(app, listen=f"127.0.0.1:{PORT}")
