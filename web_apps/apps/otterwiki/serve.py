"""The wiki, with its accounts."""

from datetime import UTC, datetime

from content import ACCOUNTS, PASSWORD, PORT
from otterwiki.server import app, db
from waitress import serve
from werkzeug.security import generate_password_hash

with app.app_context():
    from otterwiki.models import User

    now = datetime.now(UTC)
    for name in ACCOUNTS:
        fields = {"name": name, "email": f"{name}@example.org", "password_hash": generate_password_hash(PASSWORD)}
        db.session.add(User(**fields, first_seen=now, last_seen=now, is_approved=True, email_confirmed=True))
    db.session.commit()
serve(app, listen=f"127.0.0.1:{PORT}")
