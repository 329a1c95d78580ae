"""A shared budget, named after the member's account, with a bill for each article."""

from pathlib import Path

from content import ARTICLES, PASSWORD, PORT, SITE
from ihatemoney.currency_convertor import CurrencyConverter
from ihatemoney.models import Bill, Person, Project, db
from ihatemoney.run import create_app
from waitress import serve
from werkzeug.security import generate_password_hash


class Settings:
    SQLALCHEMY_DATABASE_URI = f"sqlite:///{Path('site.sqlite').absolute()}"
    SECRET_KEY = PASSWORD
    SESSION_COOKIE_SECURE = False
    MAIL_SUPPRESS_SEND = True
    ACTIVATE_DEMO_PROJECT = False
    SEND_FILE_MAX_AGE_DEFAULT = 3600


# The app would fetch exchange rates from the internet.
CurrencyConverter.get_rates = lambda self: {CurrencyConverter.no_currency: 1.0, "EUR": 1.0}
app = create_app(Settings)
with app.app_context():
    fields = {"name": SITE, "contact_email": "member@example.org", "default_currency": "XXX"}
    project = Project(id="member", password=generate_password_hash(PASSWORD), **fields)
    people = [Person(name=role, project=project, weight=1) for role in ("Treasurer", "Secretary", "Warden")]
    db.session.add_all([project, *people])
    db.session.commit()
    for article in ARTICLES:
        currencies = {"original_currency": "XXX", "project_default_currency": "XXX"}
        payer = people[article.number % len(people)]
        db.session.add(Bill(3 * article.number, what=article.title, payer_id=payer.id, owers=people, **currencies))
    db.session.commit()
serve(app, listen=f"127.0.0.1:{PORT}")
