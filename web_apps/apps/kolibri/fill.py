"""A channel for each section with a document for each article, and a class with a lesson for each section."""

import hashlib
import io
import zipfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from content import ABOUT, PASSWORD, SECTIONS, SITE, Article, articles_in
from kolibri.utils.main import initialize

initialize()

from kolibri.core.auth.models import Classroom, Facility, FacilityUser  # noqa: E402
from kolibri.core.content.models import ChannelMetadata, ContentNode, File, LocalFile  # noqa: E402
from kolibri.core.content.utils.annotation import set_content_visibility_from_disk  # noqa: E402
from kolibri.core.content.utils.paths import get_content_storage_file_path  # noqa: E402
from kolibri.core.device.utils import provision_device  # noqa: E402
from kolibri.core.lessons.models import Lesson, LessonAssignment  # noqa: E402
from le_utils.constants.labels.learning_activities import READ  # noqa: E402


def id_of(name: str) -> str:
    return hashlib.md5(name.encode()).hexdigest()


def add_node(title: str, channel: str, **fields: object) -> ContentNode:
    return ContentNode.objects.create(
        id=id_of(title), content_id=id_of(title), channel_id=channel, title=title, **fields
    )


def add_document(article: Article, root: ContentNode) -> ContentNode:
    details = {"description": article.text, "author": article.author, "learning_activities": READ}
    node = add_node(article.title, root.channel_id, parent=root, kind="document", **details)
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("index.html", f"<h1>{article.title}</h1><p>{article.text}</p>")
    path = Path(get_content_storage_file_path(f"{node.id}.kpub"))
    path.parent.mkdir(parents=True, exist_ok=True)
    stored = LocalFile.objects.create(id=node.id, extension="kpub", file_size=path.write_bytes(packed.getvalue()))
    File.objects.create(id=node.id, local_file=stored, contentnode=node, preset="kpub", priority=1)
    return node


facility = Facility.objects.create(name=SITE)
provision_device(device_name=SITE, default_facility=facility, language_id="en")
editor = FacilityUser.objects.create_superuser("editor", PASSWORD, facility=facility)
member = FacilityUser.objects.create_user("member", password=PASSWORD, facility=facility, full_name="member")
facility.add_admin(member)
for section in SECTIONS:
    root = add_node(section, id_of(section), kind="topic", description=ABOUT)
    ChannelMetadata.objects.create(id=root.id, name=section, description=ABOUT, root=root, min_schema_version="5")
    nodes = [add_document(article, root) for article in articles_in(section)]
    set_content_visibility_from_disk(root.id)
    classroom = Classroom.objects.create(name=section, parent=facility)
    classroom.add_coach(editor)
    classroom.add_member(member)
    resources = [{"contentnode_id": node.id, "content_id": node.id, "channel_id": root.id} for node in nodes]
    lesson = Lesson.objects.create(
        title=section, description=ABOUT, resources=resources, is_active=True, collection=classroom, created_by=editor
    )
    LessonAssignment.objects.create(lesson=lesson, collection=classroom, assigned_by=editor)

# "5 minutes ago" would change while the recording runs, and no screen would recur.
earlier = datetime.now(UTC) - timedelta(days=70)
Lesson.objects.update(date_created=earlier)
FacilityUser.objects.update(date_joined=earlier)
