"""Generating episodes: a task is chosen, its script is run on a phone, and each screen is recorded."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import NamedTuple

from rswt_bench.data.action import Action
from rswt_bench.data.episode import Episode, Step

from . import browsing_pages, navigation, sign_in_pages, task_pages
from .apps import PEOPLE, App, generate_apps
from .canvas import Canvas, Drawing, EventHandler, Primitive
from .graphics import WHITE
from .state import DEVICES, WIDTH, AppState, Phone

# An app's episodes take turns in a cycle of this length, so that every app shows each of its forms.
_CYCLE = 15
_MAIN_ACTION_SHARE = 0.25
# A script that contains one of these starts signed in.
_NEEDS_ACCOUNT = ("like", "save", "follow", "account", "main_action")
_FROM_LAUNCHER_SHARE = 0.15
_APPS_ON_LAUNCHER = 12
_NOTIFICATIONS = ("mail", "chat", "bell", "play", "clock")
_DIRECTIONS = {"up": (0, -1), "down": (0, 1), "left": (-1, 0), "right": (1, 0)}
_PAGES = {
    "launcher": navigation.launcher_page,
    "splash": navigation.splash_page,
    "home": browsing_pages.home_page,
    "explore": browsing_pages.explore_page,
    "section": browsing_pages.section_page,
    "search": browsing_pages.search_page,
    "results": browsing_pages.results_page,
    "detail": browsing_pages.detail_page,
    "cart": task_pages.cart_page,
    "checkout": task_pages.checkout_page,
    "receipt": task_pages.receipt_page,
    "chat": task_pages.chat_page,
    "editor": task_pages.editor_page,
    "player": task_pages.player_page,
    "profile": task_pages.profile_page,
    "activity": task_pages.activity_page,
    "account": task_pages.account_page,
    "guest": task_pages.guest_page,
    "settings": task_pages.settings_page,
    "help": task_pages.help_page,
    "gateway": sign_in_pages.gateway_page,
    "provider": sign_in_pages.provider_page,
    "pin": sign_in_pages.pin_page,
    **dict.fromkeys(sign_in_pages.FORM_PAGES, sign_in_pages.form_page),
}
# Windows that open above the page under them on the back stack.
_OVERLAYS = {
    "drawer": navigation.drawer,
    "actions": browsing_pages.actions_sheet,
    "sort": browsing_pages.sort_sheet,
    "permission": task_pages.permission_dialog,
    "rate": task_pages.rate_dialog,
    "reauth": sign_in_pages.reauth_window,
}


class _Task(NamedTuple):
    """A user's goal, and the script that carries it out.

    A script names event handlers in order. `a|b` is either one, and `a?` is skipped half the time. A name that the
    screen lacks is skipped, so one script fits apps of many designs. `main_actions` limits it to some genres.
    """

    goal: str
    script: str
    main_actions: tuple[str, ...] = ()


_BROWSING_TASKS = (
    _Task("Look through {app} and open {entry}", "swipe? scroll scroll? scroll_back? entry scroll? back|up"),
    _Task("Find {entry} in {app}", "search type enter scroll? entry swipe|scroll?"),
    _Task("Search {app} for {entry}", "search type suggestion scroll? like?"),
    _Task("Sort an earlier search in {app}", "search recent sort option entry? leave?"),
    _Task("Browse a category of {app}", "menu explore section sort? option scroll entry back|up?"),
    _Task("Add {entry} to my favourites in {app}", "chip? scroll? entry swipe? swipe_back? like back|leave"),
    _Task("See the options for {entry} in {app}", "chip scroll? hold option|save|back entry? more"),
    _Task("Change a setting in {app}", "menu account settings switch? scroll switch back|up?"),
    _Task("Read the help in {app}", "menu account help|rate question|answer back|up leave?"),
    _Task("See who else likes {entry} in {app}", "entry scroll person|related follow? entry|back"),
    _Task("Catch up on {app}", "menu activity|cart scroll? entry|remove|done back? menu home"),
    _Task("Open what I saved in {app}", "menu account saved scroll? hold|entry back"),
)
_MAIN_ACTION_TASKS = (
    _Task("Buy {entry} in {app}", "scroll? entry main_action view_cart checkout pay done?", ("cart",)),
    _Task("Tidy my cart in {app}", "entry main_action back menu cart remove", ("cart",)),
    _Task("Pay for {entry} in {app}", "chip? entry scroll? main_action pay done?", ("checkout",)),
    _Task("Write about {entry} in {app}", "scroll? entry main_action focus type send back?", ("chat", "editor")),
    _Task("Play {entry} in {app}", "chip|swipe? entry main_action listen next? listen? pause up?", ("player",)),
)
_PASSWORD_CHANGE_TASK = _Task("Change my {app} password", "chip|scroll? menu account security unlock fill submit")
_IDENTITY_CHECK_TASKS = (
    _Task("Open the security options of {app}", "swipe? entry back|up menu account security up?"),
    _Task("Pay for {entry} in {app}", "chip|swipe entry main_action view_cart checkout pay", ("cart", "checkout")),
)
_PATHS_TO_SIGN_IN = (
    "swipe|chip? scroll? menu account sign_in",
    "swipe|scroll? entry scroll|swipe? like",
    "chip? scroll hold save",
    "menu explore section entry like",
)
_SIGN_IN_TASKS = (
    _Task("Sign in to {app}", "method fill fill submit"),
    _Task("Sign in to {app} another way", "method other_way fill fill submit"),
    _Task("Recover my {app} account", "method forgot other_way forgot"),
    _Task("Create an account in {app}", "join"),
    _Task("Sign in to {app} with another account", "provider"),
    _Task("See the ways to sign in to {app}", "provider back|up join"),
)


def _choose_task(app: App, turn: int, rng: Random) -> tuple[_Task, bool]:
    """The task for this turn of the app's cycle, and whether the user starts signed in."""

    def one_of(tasks: tuple[_Task, ...]) -> _Task:
        suitable = [task for task in tasks if not task.main_actions or app.genre.main_action in task.main_actions]
        return rng.choice(suitable)

    turn %= _CYCLE
    if turn < len(_SIGN_IN_TASKS):
        task = _SIGN_IN_TASKS[turn]
        return task._replace(script=f"{_path_to_sign_in(app, rng)} {task.script}"), False
    if turn == len(_SIGN_IN_TASKS):
        return _PASSWORD_CHANGE_TASK, True
    if turn == len(_SIGN_IN_TASKS) + 1:
        return one_of(_IDENTITY_CHECK_TASKS), True
    task = one_of(_MAIN_ACTION_TASKS if rng.random() < _MAIN_ACTION_SHARE else _BROWSING_TASKS)
    needs_account = app.genre.members_only or any(name in task.script for name in _NEEDS_ACCOUNT)
    return task, needs_account or rng.random() < 0.5


def _path_to_sign_in(app: App, rng: Random) -> str:
    """A script that takes a guest from the app's first page to its sign-in."""
    if app.genre.members_only:
        return ""
    paths = list(_PATHS_TO_SIGN_IN)
    if app.has_header_link:
        paths += ["chip? scroll header_link", "entry back|up header_link"]
    if app.genre.main_action in ("cart", "checkout", "chat"):
        paths += ["scroll? entry main_action view_cart checkout"] * 2  # twice as likely as each other path
    return rng.choice(paths)


def sample_episodes(seed: int = 0, count: int = 580) -> list[Episode]:
    """The sample's episodes. A seed always gives the same ones. The default count fills the paper's test split."""
    apps = generate_apps(seed)
    # Most primitives recur on other screens. Storing each once saves memory and work for the garbage collector.
    interned: dict[Primitive, Primitive] = {}
    return [_record_episode(seed, number, apps, interned) for number in range(count)]


def _record_episode(seed: int, number: int, apps: Sequence[App], interned: dict[Primitive, Primitive]) -> Episode:
    """One episode. It has a generator of its own, so it does not depend on how many others are made."""
    rng = Random(f"{seed}/episode/{number}")
    app_episode, position = divmod(number, len(apps))
    app = apps[position]
    phone = _set_up_phone(app, apps, rng)
    task, signed_in = _choose_task(app, app_episode + position, rng)
    cart_size = rng.randint(0, 2)
    cart = rng.sample(app.entries, cart_size) if app.genre.main_action == "cart" else []
    state = AppState(signed_in=signed_in, cart=tuple(cart))
    script = task.script
    if (app.genre.members_only and not signed_in) or rng.random() < _FROM_LAUNCHER_SHARE:
        script = f"launch wait {'unlock answer' if signed_in else ''} {script}"
    else:
        state = state.open("home")

    episode_id = f"sample-{number:04}"
    seconds = rng.randrange(7 * 3600, 23 * 3600)
    canvas = _lay_out(phone, app, state, seconds // 60)
    steps: list[Step] = []
    first_entry = None

    def record_step(action: Action | None) -> None:
        page, place = canvas.view.page, f"{episode_id} of seed {seed}, step {len(steps)}"
        primitives = tuple(interned.setdefault(primitive, primitive) for primitive in canvas.primitives)
        drawing = Drawing(place, page, (WIDTH, phone.device.height), primitives)
        shown_app = "Launcher" if page == "launcher" else app.name
        steps.append(Step(drawing, action, shown_app, canvas.screen_text(), canvas.password_field))

    for selector in script.split():
        if selector.endswith("?") and rng.random() < 0.5:
            continue
        if handlers := canvas.handlers(selector.rstrip("?").split("|")):
            handler = rng.choice(handlers)
            record_step(_action_for(handler, phone.device.height, rng))
            seconds += rng.randint(3, 25)
            canvas = _lay_out(phone, app, handler.next_state, seconds // 60)
            first_entry = first_entry or canvas.view.entry
    record_step(None)
    goal = task.goal.format(app=app.name, entry=f'"{first_entry.title}"' if first_entry else "something new")
    return Episode(episode_id, phone.device.source, tuple(steps), goal)


def _set_up_phone(app: App, apps: Sequence[App], rng: Random) -> Phone:
    installed = [app, *rng.sample([other for other in apps if other is not app], _APPS_ON_LAUNCHER - 1)]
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


def _action_for(handler: EventHandler, height: int, rng: Random) -> Action:
    """The action that triggers a handler. A touch lands near the target's centre, and a stroke stays within it."""
    rect = handler.rect
    if rect is None:
        return Action(handler.action_type, text=handler.text)
    across, down = rng.uniform(0.3, 0.7), rng.uniform(0.3, 0.7)

    def point(shift: float) -> tuple[float, float]:
        dx, dy = _DIRECTIONS[handler.direction] if handler.direction else (0, 0)
        x, y = rect.x + rect.width * (across + dx * shift), rect.y + rect.height * (down + dy * shift)
        return round(x / WIDTH, 4), round(y / height, 4)

    if handler.direction:
        return Action(handler.action_type, *point(-0.27), *point(0.27), direction=handler.direction)
    return Action(handler.action_type, *point(0), text=handler.text)


def _lay_out(phone: Phone, app: App, state: AppState, minutes: int) -> Canvas:
    """The whole screen for a state, with the clock at `minutes` past midnight."""
    canvas = Canvas(phone, app, state, minutes)
    if task_pages.DARK_THEME in state.toggled:
        theme = canvas.theme
        canvas.start(replace(theme, background=WHITE) if theme.is_dark else theme.at_night())
    _lay_out_page(canvas, state)
    navigation.status_bar(canvas)
    navigation.navigation_bar(canvas)
    if state.view.page != "launcher":
        # Back closes the keyboard before it leaves the page.
        back = state.back() if state.view.focus is None else state.with_view(focus=None)
        canvas.on("key", "back", back, text="back")
        canvas.on("key", "leave", state.at_launcher(), text="home")
    return canvas


def _lay_out_page(canvas: Canvas, state: AppState) -> None:
    page = state.view.page
    if page in _OVERLAYS:
        _lay_out_page(canvas, state.back())
        canvas.scrim()
    canvas.state = state
    lay_out = _OVERLAYS.get(page) or _PAGES[page]
    lay_out(canvas)
