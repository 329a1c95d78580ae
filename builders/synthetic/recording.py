"""Carrying out an errand on a phone, and recording it as an episode."""

from collections.abc import Sequence
from random import Random

from rswt_bench.data.action import Action
from rswt_bench.data.episode import Episode, Step

from .apps import App
from .canvas import Canvas, Control
from .devices import DEVICES, WIDTH, Phone
from .drawing import Drawing
from .errands import choose_errand
from .genres import PEOPLE
from .launcher import APPS_ON_LAUNCHER
from .pages import lay_out
from .state import State

_FROM_LAUNCHER_SHARE = 0.15
_NOTIFICATIONS = ("mail", "chat", "bell", "play", "clock")
_HEADINGS = {"up": (0, -1), "down": (0, 1), "left": (-1, 0), "right": (1, 0)}


def record_episode(seed: int, number: int, apps: Sequence[App]) -> Episode:
    rng = Random(f"{seed}/episode/{number}")
    lap, position = divmod(number, len(apps))
    app = apps[position]
    phone = _set_up_phone(app, apps, rng)
    errand, signed_in = choose_errand(app, lap + position, rng)
    has_cart = app.genre.offer == "cart"
    state = State(signed_in=signed_in, cart=tuple(rng.sample(app.items, rng.randint(0, 2) * has_cart)))
    route = errand.route
    if (app.genre.members_only and not signed_in) or rng.random() < _FROM_LAUNCHER_SHARE:
        route = f"launch wait {'unlock answer' if signed_in else ''} {route}"
    else:
        state = state.open("home")

    episode_id, seconds = f"sample-{number:04}", rng.randrange(7 * 3600, 23 * 3600)
    canvas, subject = lay_out(phone, app, state, seconds // 60), None
    steps: list[Step] = []

    def note(action: Action | None) -> None:
        page, place = canvas.view.page, f"{episode_id} of seed {seed}, step {len(steps)}"
        drawing = Drawing(place, page, (WIDTH, phone.device.height), tuple(canvas.marks))
        shown_app = "Launcher" if page == "launcher" else app.name
        steps.append(Step(drawing, action, shown_app, canvas.screen_text(), canvas.password_field))

    for wish in route.split():
        if control := _choose(canvas, wish, rng):
            note(_perform(control, phone.device.height, rng))
            seconds += rng.randint(3, 25)
            canvas = lay_out(phone, app, control.outcome, seconds // 60)
            subject = subject or canvas.view.item
    note(None)
    goal = errand.goal.format(app=app.name, item=f'"{subject.title}"' if subject else "something new")
    return Episode(episode_id, phone.device.source, tuple(steps), goal)


def _set_up_phone(app: App, apps: Sequence[App], rng: Random) -> Phone:
    installed = [app, *rng.sample([other for other in apps if other is not app], APPS_ON_LAUNCHER - 1)]
    rng.shuffle(installed)
    return Phone(
        rng.choice(DEVICES),
        owner=rng.choice(PEOPLE),
        day=rng.randrange(28),
        night_mode=rng.random() < 0.3,
        battery=rng.randint(12, 100),
        notifications=tuple(rng.sample(_NOTIFICATIONS, rng.randint(0, 3))),
        wallpaper=rng.randrange(8),
        installed=tuple(installed),
    )


def _choose(canvas: Canvas, wish: str, rng: Random) -> Control | None:
    if wish.endswith("?") and rng.random() < 0.5:
        return None
    names = wish.rstrip("?").split("|")
    controls = [control for control in canvas.controls if control.name in names]
    return rng.choice(controls) if controls else None


def _perform(control: Control, height: int, rng: Random) -> Action:
    """A finger lands near a control's centre, and a stroke stays within it."""
    rect = control.rect
    if rect is None:
        return Action(control.action_type, text=control.text)
    across, down = rng.uniform(0.3, 0.7), rng.uniform(0.3, 0.7)

    def point(shift: float) -> tuple[float, float]:
        dx, dy = _HEADINGS[control.direction] if control.direction else (0, 0)
        x, y = rect.x + rect.width * (across + dx * shift), rect.y + rect.height * (down + dy * shift)
        return round(x / WIDTH, 4), round(y / height, 4)

    if control.direction:
        return Action(control.action_type, *point(-0.27), *point(0.27), direction=control.direction)
    return Action(control.action_type, *point(0), text=control.text)
