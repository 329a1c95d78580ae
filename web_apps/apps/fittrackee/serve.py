"""Add a public workout for each article, and serve the app."""

from datetime import UTC, datetime, timedelta

from content import ABOUT, ACCOUNTS, ARTICLES, PASSWORD, PORT, REPLY, SECTIONS, SITE
from fittrackee import db
from fittrackee.__main__ import StandaloneApplication, app, pre_fork
from fittrackee.application.models import AppConfig
from fittrackee.comments.models import Comment
from fittrackee.users.models import Notification, User
from fittrackee.visibility_levels import VisibilityLevel
from fittrackee.workouts.services import WorkoutCreationService

# The recorder goes back to one stored cookie, which must outlast the recording.
app.config.update(JWT_ACCESS_TOKEN_EXPIRES=timedelta(days=1), JWT_COOKIE_SECURE=False, SEND_FILE_MAX_AGE_DEFAULT=86400)
now = datetime.now(UTC)
with app.app_context():
    AppConfig.query.one().about = f"## {SITE}\n\n{ABOUT}"
    users = {name: User(name, f"{name}@example.org", PASSWORD, now - timedelta(days=400)) for name in ACCOUNTS}
    for user in users.values():
        user.is_active = user.use_dark_mode = True
        user.hide_profile_in_users_directory = user.manually_approves_followers = False
        user.language, user.timezone, user.bio, user.accepted_policy_date = "de", "UTC", ABOUT, now
        user.workouts_visibility = VisibilityLevel.PUBLIC
        db.session.add(user)
    db.session.commit()
    users["member"].send_follow_request_to(users["editor"])
    for article in ARTICLES:
        date = now - timedelta(days=10 + 3 * article.number)
        fields = {"title": article.title, "description": article.text, "workout_date": f"{date:%Y-%m-%d} 09:00"}
        fields |= {"sport_id": SECTIONS.index(article.section) + 1, "distance": 4 + article.number}
        [workout], _ = WorkoutCreationService(users[article.author], fields | {"duration": 7200}).process()
        comment = Comment(users["editor"].id, workout.id, REPLY, VisibilityLevel.PUBLIC, created_at=date)
        db.session.add(comment)
    db.session.commit()
    # Reading one would change the bell on every later screen.
    Notification.query.update({"marked_as_read": True})
    db.session.commit()
StandaloneApplication(app, {"bind": f"127.0.0.1:{PORT}", "threads": 4, "pre_fork": pre_fork}).run()
