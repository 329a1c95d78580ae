"""A board with a forum for each section, and a topic for each article."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import ClassVar

from content import ABOUT, ACCOUNTS, PASSWORD, PORT, REPLY, SECTIONS, SITE, articles_in
from flaskbb import create_app
from flaskbb.extensions import db, pluggy
from flaskbb.forum.models import Category, Forum, Post, Topic
from flaskbb.management.models import Setting
from flaskbb.plugins.models import PluginRegistry
from flaskbb.user.models import Group
from flaskbb.utils import populate
from sqlalchemy import text
from waitress import serve


class Config:
    SECRET_KEY = WTF_CSRF_SECRET_KEY = PASSWORD
    SQLALCHEMY_DATABASE_URI = f"sqlite:///{Path.cwd()}/site.sqlite"
    WHOOSHEE_DIR = "index"
    USE_DEFAULT_LOGGING = RATELIMIT_ENABLED = False
    MAIL_SUPPRESS_SEND = True
    CELERY_CONFIG: ClassVar = {"broker_url": "memory://", "result_backend": "cache+memory://"}
    SEND_FILE_MAX_AGE_DEFAULT = 3600


app = create_app(Config, instance_path=str(Path.cwd()))
with app.app_context():
    populate.create_latest_db()
    populate.create_default_groups()
    populate.create_default_settings()
    populate.run_plugin_migrations()
    Setting.update({"project_title": SITE, "project_subtitle": "", "tracker_length": 0})
    # Guests then see the buttons for replying, which lead them to the sign-in.
    Group.get_guest_group().postreply = True
    users = {name: populate.create_user(name, PASSWORD, f"{name}@example.org", "member") for name in ACCOUNTS}
    category = Category(title=SITE).save()
    for position, section in enumerate(SECTIONS):
        forum = Forum(title=section, description=ABOUT, category_id=category.id, position=position).save()
        for article in articles_in(section):
            topic = Topic(title=article.title)
            topic.save(user=users[article.author], forum=forum, post=Post(content=article.text))
            Post(content=REPLY).save(user=users["member"], topic=topic)
    PluginRegistry(name="portal").save().add_settings(pluggy.get_plugin("portal").SETTINGS)
    # "A minute ago", a count of views or a mark for being online would change, and no screen would recur.
    for table in db.metadata.sorted_tables:
        for column in table.columns:
            if column.name in ("date_created", "date_joined", "last_updated", "last_post_created", "lastseen"):
                db.session.execute(table.update().values({column: datetime.now(UTC) - timedelta(days=40)}))
    for table, column in (("topics", "views"), ("users", "lastseen")):
        undo = f"UPDATE {table} SET {column} = old.{column} WHERE id = old.id"
        db.session.execute(text(f"CREATE TRIGGER keep_{column} AFTER UPDATE OF {column} ON {table} BEGIN {undo}; END"))
    db.session.commit()
serve(app, listen=f"127.0.0.1:{PORT}")
