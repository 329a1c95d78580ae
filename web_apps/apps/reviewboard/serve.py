"""A review group for each section, and for each article a review request, with a diff and a review."""

import subprocess
from datetime import timedelta
from pathlib import Path

import django
import reviewboard
from content import ACCOUNTS, PASSWORD, PORT, REPLY, SECTIONS, SITE, articles_in
from django.apps import apps
from django.core.cache import cache
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application
from django.db.models import DateTimeField, F
from waitress import serve
from whitenoise import WhiteNoise


def configure() -> None:
    from django.contrib.sites.models import Site
    from djblets.siteconfig.models import SiteConfiguration

    Site.objects.update(name=SITE, domain=f"127.0.0.1:{PORT}")
    configuration = SiteConfiguration.objects.get_current()
    configuration.settings.update(default_ui_theme="dark", send_support_usage_stats=False, avatars_enabled=False)
    configuration.settings.update(search_enable=True, search_on_the_fly_indexing=True)
    configuration.save()


def fill() -> None:
    from django.contrib.auth.models import User
    from reviewboard.accounts.models import ReviewRequestVisit
    from reviewboard.diffviewer.models import DiffSet
    from reviewboard.reviews.models import Group, Review, ReviewRequest, ReviewRequestDraft
    from reviewboard.scmtools.models import Repository, Tool

    users = {name: User.objects.create_user(name, f"{name}@example.org", PASSWORD) for name in ACCOUNTS}
    git = {"tool": Tool.objects.get(name="Git"), "scmtool_id": "git", "path": str(Path("handbook/.git").absolute())}
    repository = Repository.objects.create(name=SITE, **git)
    for section in SECTIONS:
        group = Group.objects.create(name=section.lower(), display_name=section)
        group.users.set(users.values())
        for article in articles_in(section):
            page = Path("handbook", f"{article.slug}.md")
            page.write_text(page.read_text() + article.text.replace(". ", ".\n") + "\n")
            diff = subprocess.check_output(["git", "diff", "--full-index", page.name], cwd=page.parent)
            request = ReviewRequest.objects.create(users[article.author], repository)
            draft = ReviewRequestDraft.create(request)
            draft.summary, draft.description, draft.branch = article.title, article.text, "main"
            draft.diffset = DiffSet.objects.create_from_data(repository, "diff", diff, basedir="")
            draft.diffset.revision = 1
            draft.diffset.save()
            draft.save()
            draft.target_groups.add(group)
            request.publish(request.submitter)
            reviewer = users[ACCOUNTS[(article.number + 1) % len(ACCOUNTS)]]
            ships = article.number % 3 == 0
            Review.objects.create(review_request=request, user=reviewer, body_top=REPLY, ship_it=ships).publish()
    # The dashboard would mark what is unread, until the recorder has opened it.
    ReviewRequestVisit.objects.all().delete()


django.setup()
call_command("evolve", execute=True, interactive=False, verbosity=0)
reviewboard.finalize_setup()
configure()
reviewboard.initialize(load_extensions=False)
fill()
# "A minute ago" would change while the recording runs, and no screen would recur.
for model in apps.get_models():
    for field in model._meta.local_concrete_fields:
        if isinstance(field, DateTimeField):
            model._base_manager.update(**{field.name: F(field.name) - timedelta(days=40)})
cache.clear()
serve(WhiteNoise(get_wsgi_application(), root="htdocs", max_age=3600), listen=f"127.0.0.1:{PORT}")
