"""A category for each section, and an event for each article. Some are for members, and some need an access key."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from content import ABOUT, ACCOUNTS, PASSWORD, PORT, SECTIONS, SITE, URL, Article, articles_in
from indico.core.db import db
from indico.core.db.sqlalchemy.protection import ProtectionMode
from indico.core.db.sqlalchemy.util.management import create_all_tables
from indico.core.oauth.models.applications import OAuthApplication
from indico.modules.auth import Identity
from indico.modules.categories import Category
from indico.modules.core.settings import core_settings, social_settings
from indico.modules.events.contributions import contribution_settings
from indico.modules.events.contributions.operations import create_contribution
from indico.modules.events.models.events import EventType
from indico.modules.events.operations import create_event
from indico.modules.events.registration.models.forms import RegistrationForm
from indico.modules.events.registration.util import create_personal_data_fields
from indico.modules.users import User
from indico.util import passwords
from indico.web.flask.app import make_app
from waitress import serve
from whitenoise import WhiteNoise

TODAY = datetime.now(UTC).replace(hour=9, minute=0, second=0, microsecond=0)
HOUR = timedelta(hours=1)
SCOPES = ["read:user", "registrants", "read:everything"]


def description_of(title: str) -> str:
    """A category's text, with the link by which an OAuth client of that name asks for the user's consent."""
    client = OAuthApplication(name=title, allowed_scopes=SCOPES, redirect_uris=[f"{URL}/"])
    db.session.add(client)
    db.session.flush()
    query = urlencode({"client_id": client.client_id, "response_type": "code", "scope": " ".join(SCOPES)})
    return f"{ABOUT} [Connect the {title} app]({URL}/oauth/authorize?{query})"


def add_event(category: Any, article: Article) -> None:
    start = TODAY + timedelta(days=5 + 2 * article.number)
    fields = {"title": article.title, "description": article.text, "timezone": "UTC"}
    if article.number % 4 == 0:
        fields |= {"protection_mode": ProtectionMode.protected, "access_key": PASSWORD if article.number % 8 else ""}
    fields["creator"] = User.query.filter_by(first_name=article.author).one()
    kind = EventType.conference if article.number % 2 else EventType.meeting
    event = create_event(category, kind, fields | {"start_dt": start, "end_dt": start + 4 * HOUR})
    contribution_settings.set(event, "published", True)
    # Another connection numbers the contributions.
    db.session.commit()
    for hour, talk in enumerate(articles_in(article.section)):
        slot = {"start_dt": start + hour * HOUR, "duration": HOUR}
        create_contribution(event, {"title": talk.title, "description": talk.text, **slot})
    if kind is EventType.conference:
        opened = TODAY - timedelta(days=40)
        form = RegistrationForm(event=event, title=article.title, currency="EUR", start_dt=opened, require_login=True)
        create_personal_data_fields(form)
        db.session.add(form)


# Each sign-in would ask a public service whether the password has leaked.
passwords.check_password_pwned = lambda *_arguments, **_options: False
app = make_app()
with app.test_request_context(base_url=URL):
    create_all_tables(db)
    core_settings.set("site_title", SITE)
    social_settings.set("enabled", False)
    root = Category.get_root()
    for name in ACCOUNTS:
        user = User(first_name=name, last_name="account", email=f"{name}@example.org")
        user.identities.add(Identity(provider="indico", identifier=name, password=PASSWORD))
        db.session.add(user)
        db.session.flush()
        root.update_principal(user, full_access=True)
    root.title, root.description = SITE, description_of(SITE)
    for section in SECTIONS:
        category = Category(title=section, description=description_of(section), timezone="UTC", parent=root)
        db.session.flush()
        for article in articles_in(section):
            add_event(category, article)
    db.session.commit()
serve(WhiteNoise(app, Path(app.static_folder), max_age=3600), listen=f"127.0.0.1:{PORT}")
