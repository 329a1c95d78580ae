"""A conference with a talk for each article, and an open call for proposals for each section."""

import shutil
from datetime import date, timedelta

import django
from content import ABOUT, ACCOUNTS, ARTICLES, PASSWORD, PORT, REPLY, SECTIONS, SITE, articles_in
from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application
from django.db.models import DateTimeField, F
from django_scopes import scope, scopes_disabled
from waitress import serve

COLOURS = ["#2e7d32", "#1565c0", "#ad1457", "#ef6c00"]


def set_up() -> None:
    django.setup()
    # Replaying the migrations would take minutes.
    settings.MIGRATION_MODULES = dict.fromkeys(apps.app_configs)
    call_command("migrate", run_syncdb=True, verbosity=0, skip_checks=True)
    call_command("collectstatic", interactive=False, verbosity=0)
    shutil.copytree(settings.BASE_DIR / "pretalx/frontend/schedule-editor/dist", "static", dirs_exist_ok=True)


def fill() -> None:
    from pretalx.event.domain.event import create_event
    from pretalx.event.domain.organiser import create_organiser_with_team
    from pretalx.person.domain.user import create_user
    from pretalx.schedule.domain.release import freeze_schedule
    from pretalx.schedule.domain.slot import move_slot
    from pretalx.submission.domain.submission import create_submission
    from pretalx.submission.models import Submission

    users = {name: create_user(email=f"{name}@example.org", name=name, password=PASSWORD) for name in ACCOUNTS}
    organiser, team = create_organiser_with_team(name=SITE, slug="verein", users=users.values())
    team.all_events = team.can_change_event_settings = team.can_change_submissions = True
    team.save()
    conferences = [("treffen", SITE, ARTICLES), *((name.lower(), name, articles_in(name)) for name in SECTIONS)]
    for number, (slug, name, articles) in enumerate(conferences):
        day = date.today() + timedelta(days=100 + 30 * number)
        texts = {"name": name, "slug": slug, "landing_page_text": ABOUT, "email": "editor@example.org"}
        dates = {"date_from": day, "date_to": day, "timezone": "UTC"}
        colour = COLOURS[number - 1] if number else None
        event = create_event(
            organiser=organiser, locales=["de"], locale="de", is_public=True, primary_color=colour, **texts, **dates
        )
        with scope(event=event):
            event.cfp.headline, event.cfp.text = name, ABOUT
            event.cfp.save()
            rooms = [event.rooms.create(name=room) for room in ("Saal", "Stube")]
            for place, article in enumerate(articles):
                tint = COLOURS[SECTIONS.index(article.section)]
                track = event.tracks.filter(color=tint).first() or event.tracks.create(name=article.section, color=tint)
                texts = {"title": article.title, "abstract": article.text, "content_locale": "de"}
                talk = Submission(event=event, track=track, submission_type=event.cfp.default_type, **texts)
                create_submission(submission=talk, user=users[article.author], speakers=[users[article.author]])
                talk.reviews.create(user=users[ACCOUNTS[1 - ACCOUNTS.index(article.author)]], text=REPLY)
                talk.accept()
                talk.confirm()
                start = event.datetime_from + timedelta(hours=9 + place // len(rooms))
                move_slot(talk.slots.first(), start, room=rooms[place % len(rooms)])
            freeze_schedule(event.wip_schedule, "1.0")


set_up()
with scopes_disabled():
    fill()
    # "A minute ago" would change while the recording runs, and no screen would recur.
    for model in apps.get_models():
        for field in model._meta.local_concrete_fields:
            if isinstance(field, DateTimeField) and field.name not in ("start", "end"):
                model._base_manager.update(**{field.name: F(field.name) - timedelta(days=40)})
serve(get_wsgi_application(), listen=f"127.0.0.1:{PORT}")
