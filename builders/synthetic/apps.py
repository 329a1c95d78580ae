"""The apps of the sample: their genres, themes and content. Every name is invented."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from random import Random
from typing import Literal, NamedTuple, TypeVar

from .graphics import BLACK, WHITE, Colour, foreground_on, hsv, mix

T = TypeVar("T")


def _split(phrases: str) -> tuple[str, ...]:
    return tuple(phrases.split(", "))


PEOPLE = _split(
    "Mara Olsteen, Theo Brandwick, Ines Calvero, Jun Takemora, Priya Nandor, Omar Halvani, Lena Voskin, "
    "Kofi Adamere, Sofia Trelli, Noah Pemberly, Yara Denholt, Ivan Korrel"
)
MESSAGES = _split(
    "Are we still on for Friday?, Sounds good to me, I will be ten minutes late, Thanks so much!, "
    "Can you send the photos?, Just got home, Let me check and get back to you, See you at the station, "
    "That looks great, Call me when you are free"
)
REVIEWS = _split(
    "Even better than I expected, Not bad at all, Would happily recommend it, Exactly what I was after, "
    "A little overrated, I keep coming back to this, Shared it with my sister, Love everything about it"
)


@dataclass(frozen=True)
class Genre:
    """A kind of app, and the words on its pages.

    An entry's title is a qualifier and then a subject, and `caption` formats its price, length or age.
    `main_action` is the page that an entry's main button leads to, and `button` is that button's label.
    """

    apps: tuple[str, ...]
    logos: tuple[str, ...]
    layouts: tuple[str, ...]
    photos: tuple[str, ...]
    qualifiers: tuple[str, ...]
    subjects: tuple[str, ...]
    sections: tuple[str, ...]
    description: str
    caption: str
    main_action: str
    button: str
    members_only: bool = False
    dark_share: float = 0.12

    @property
    def shows_photos(self) -> bool:
        return self.layouts[0] not in ("ledger", "inbox", "tiles")


GENRES = {
    "shop": Genre(
        apps=_split("Cartwhim, Bazello, Thriftle, Nookmart, Wovenna, Dealbury"),
        logos=_split("bag, cart, star, bolt"),
        layouts=_split("grid, grid, rows"),
        photos=("goods",),
        qualifiers=_split("Classic, Everyday, Nordic, Vintage, Compact, Studio, Recycled, Coastal"),
        # In the order of the outlines in photos.py.
        subjects=_split("T-shirt, flask, lamp, trainers, tote bag, chair"),
        sections=_split("New in, Deals, Clothing, Living, Outdoors, Gifts"),
        description="Made to last from responsibly sourced materials. Ships in two days. Returns are free for a month.",
        caption="${small}.99",
        main_action="cart",
        button="Add to cart",
    ),
    "food": Genre(
        apps=_split("Munchlane, Forkaroo, Platterly, Nibbleport, Supperjet"),
        logos=_split("cup, leaf, bag, heart"),
        layouts=_split("rows, cards, grid"),
        photos=("dish",),
        qualifiers=_split("Spicy, Garden, Smoky, Garlic, Crispy, Sesame, House, Lemon"),
        subjects=_split("ramen, pizza, salad, curry, risotto, noodles"),
        sections=_split("Popular, Nearby, Vegan, Lunch, Offers, Late night"),
        description="Cooked to order with seasonal produce. Serves one or two. Ask the kitchen about allergens.",
        caption="${small}.50",
        main_action="cart",
        button="Add to order",
    ),
    "travel": Genre(
        apps=_split("Roamwick, Staylark, Trippora, Farefinch, Wanderloom"),
        logos=_split("place, send, home"),
        layouts=_split("cards, grid, rows"),
        photos=_split("scenery, skyline"),
        qualifiers=_split("Lakeside, Old Town, Harbour, Alpine, Sunny, Quiet, Riverside, Hilltop"),
        subjects=_split("cabin, hotel, loft, villa, hostel, cottage"),
        sections=_split("Weekend, Beach, Cities, Hiking, Family, Budget"),
        description="A short walk from cafes and the station. Breakfast is included. Cancel free until the day before.",
        caption="${large} a night",
        main_action="checkout",
        button="Reserve",
    ),
    "social": Genre(
        apps=_split("Chirpory, Glimmerlane, Huddlepop, Snapnook, Kithly"),
        logos=_split("camera, heart, chat, bolt"),
        layouts=("posts",),
        photos=_split("scenery, skyline, dish, face"),
        qualifiers=_split("What a, Another, Such a good, My first, Best ever, A long, One last, A rainy"),
        subjects=_split("hike, road trip, weekend, day off, night out, holiday"),
        sections=_split("For you, Friends, Trending, Local, Photos, Groups"),
        description="Still thinking about this one. We should all go again soon. More pictures to come!",
        caption="{large} likes",
        main_action="chat",
        button="Comment",
        dark_share=0.3,
    ),
    "news": Genre(
        apps=_split("Daily Quillon, Newsmoor, The Larkpost, Briefmere, The Tolle Times"),
        logos=_split("page, bolt, info"),
        layouts=_split("rows, cards"),
        photos=_split("skyline, scenery, face"),
        qualifiers=_split(
            "Council backs, Doubts grow over, Inside the, Voters split on, Work starts on, What next for"
        ),
        subjects=_split("rail link, harbour plan, solar farm, new stadium, city budget, housing deal"),
        sections=_split("Top, World, Business, Science, Sport, Culture"),
        description="The decision follows months of debate. Officials expect more details next week. "
        "Residents have until the end of the month to respond.",
        caption="{small} min ago",
        main_action="chat",
        button="Join the discussion",
    ),
    "music": Genre(
        apps=_split("Tunemoss, Hummara, Vinylark, Podgrove"),
        logos=_split("note, play, bars"),
        layouts=_split("grid, rows"),
        photos=("art",),
        qualifiers=_split("Midnight, Golden, Electric, Slow, Paper, Neon, Winter, Velvet"),
        subjects=_split("echoes, tides, avenue, sessions, hearts, signals"),
        sections=_split("Mixes, Charts, Jazz, Focus, Indie, Workout"),
        description="Recorded live over three nights. Twelve tracks, newly remastered. Picked for you this week.",
        caption="{small} min",
        main_action="player",
        button="Play",
        dark_share=0.7,
    ),
    "video": Genre(
        apps=_split("Reelmoth, Clipvale, Streamadel, Flickerbay"),
        logos=_split("play, camera, star"),
        layouts=_split("cards, grid"),
        photos=_split("scenery, skyline, art"),
        qualifiers=_split("Beyond the, The last, Secrets of the, Life on the, Return to the, Across the"),
        subjects=_split("island, frontier, river, valley, coast, border"),
        sections=_split("Featured, Series, Films, Nature, Kids, Live"),
        description="An unlikely crew sets out on one more journey. New episodes arrive weekly. Subtitles available.",
        caption="{large}K views",
        main_action="player",
        button="Watch now",
        dark_share=0.7,
    ),
    "bank": Genre(
        apps=_split("Fernvault, Coinharrow, Ledgerby, Pennymoor, Oakmint Bank"),
        logos=_split("card, leaf, bars"),
        layouts=("ledger",),
        photos=("skyline",),
        qualifiers=_split("Corner, Northside, Union, Maple, Central, Parkway, Station, Bridge"),
        subjects=_split("grocer, pharmacy, fuel, bakery, cinema, books"),
        sections=_split("All, Card, Bills, Savings, Pending, Travel"),
        description="Paid with your debit card. This payment has cleared. It counts towards your monthly budget.",
        caption="-${small}.40",
        main_action="checkout",
        button="Pay again",
        members_only=True,
    ),
    "mail": Genre(
        apps=_split("Postwren, Inboxley, Pingmere, Murmurly"),
        logos=_split("mail, chat, send"),
        layouts=("inbox",),
        photos=("face",),
        qualifiers=_split("Re: the, About the, Notes from the, Plans for the, Moving the, Photos of the"),
        subjects=_split("meeting, workshop, trip, launch, party, review"),
        sections=_split("Inbox, Unread, Starred, Work, Family, Archive"),
        description="Hope your week is going well. I have added my comments to the draft. Could we talk tomorrow?",
        caption="{small} min",
        main_action="chat",
        button="Reply",
        members_only=True,
    ),
    "notes": Genre(
        apps=_split("Jotterfly, Memoleaf, Listwillow, Scribmoor"),
        logos=_split("page, check, leaf"),
        layouts=_split("tiles, tiles, ledger"),
        photos=("art",),
        qualifiers=_split("Garden, Holiday, Kitchen, Study, Weekly, Birthday, Project, Reading"),
        subjects=_split("ideas, list, plan, budget, goals, notes"),
        sections=_split("Recent, Pinned, Work, Personal, Shared, Archive"),
        description="Finish the first half by Monday. Ask about the spare keys. Pick up paint and two brushes.",
        caption="{small} days ago",
        main_action="editor",
        button="Edit note",
    ),
}


_HUES = (0.0, 0.03, 0.07, 0.12, 0.33, 0.41, 0.47, 0.54, 0.58, 0.61, 0.65, 0.73, 0.79, 0.92, 0.96)
FieldStyle = Literal["outlined", "filled", "underlined"]
_FIELD_STYLES: tuple[FieldStyle, ...] = ("outlined", "outlined", "filled", "underlined")


@dataclass(frozen=True)
class Theme:
    """An app's look. Its other colours are derived from `brand` and `background`."""

    brand: Colour
    background: Colour = WHITE
    radius: int = 4
    branded_header: bool = False
    centred: bool = False
    pill_buttons: bool = False
    field_style: FieldStyle = "outlined"

    @cached_property
    def is_dark(self) -> bool:
        return self.foreground == WHITE

    @cached_property
    def foreground(self) -> Colour:
        return foreground_on(self.background)

    @cached_property
    def muted(self) -> Colour:
        return mix(self.foreground, self.background, 0.42)

    @cached_property
    def divider(self) -> Colour:
        return mix(self.background, self.foreground, 0.15)

    @cached_property
    def surface(self) -> Colour:
        return mix(self.background, self.foreground, 0.1 if self.is_dark else 0.055)

    @cached_property
    def accent(self) -> Colour:
        """The brand colour, lightened or darkened so that it can be read on the background."""
        if self.is_dark:
            return mix(self.brand, WHITE, 0.3)
        return self.brand if foreground_on(self.brand) == WHITE else mix(self.brand, BLACK, 0.3)

    @cached_property
    def tint(self) -> Colour:
        return mix(self.background, self.brand, 0.25 if self.is_dark else 0.14)

    @cached_property
    def header(self) -> Colour:
        return self.brand if self.branded_header else self.background

    def at_night(self) -> "Theme":
        return replace(self, background=mix((16, 16, 19), self.brand, 0.05), branded_header=False)


def _generate_theme(rng: Random, dark_share: float) -> Theme:
    hue = rng.choice(_HUES) + rng.uniform(-0.015, 0.015)
    # Bright greens and cyans glare, and brands avoid them.
    brightest = 0.68 if 0.25 < hue < 0.52 else 0.95
    brand = hsv(hue, rng.uniform(0.65, 0.95), brightest * rng.uniform(0.65, 1))
    theme = Theme(
        brand,
        background=rng.choice((WHITE, WHITE, (247, 247, 249), (252, 249, 242), mix(WHITE, brand, 0.05))),
        radius=rng.choice((0, 3, 5, 8, 12)),
        branded_header=rng.random() < 0.45,
        centred=rng.random() < 0.4,
        pill_buttons=rng.random() < 0.4,
        field_style=rng.choice(_FIELD_STYLES),
    )
    return theme.at_night() if rng.random() < dark_share else theme


class FeedEntry(NamedTuple):
    """One piece of an app's content: a product, post, story, track, payment, message or note."""

    title: str
    subject: str
    author: str
    caption: str
    rating: str
    photo: str
    seed: int

    @property
    def has_price(self) -> bool:
        return "$" in self.caption


@dataclass(frozen=True, eq=False)
class App:
    """One invented app. Its design is the same in every episode of a seed."""

    name: str
    genre: Genre
    theme: Theme
    entries: tuple[FeedEntry, ...]
    seed: int
    _draws: dict[str, float] = field(default_factory=dict)

    def pick(self, decision: str, options: Sequence[T]) -> T:
        """The option that this app always takes for a design decision. The name `decision` seeds the choice."""
        if decision not in self._draws:
            self._draws[decision] = Random(f"{self.seed}/{self.name}/{decision}").random()
        return options[int(self._draws[decision] * len(options))]

    @property
    def has_drawer(self) -> bool:
        return self.pick("drawer", (True, False, False, False))

    @property
    def has_header_link(self) -> bool:
        """Whether guests see "Sign in" at the top of ordinary pages."""
        return self.pick("header link", (True, False))

    @property
    def first_form(self) -> str:
        return self.pick("first form", ("login", "login", "username", "phone"))

    @property
    def first_sign_in_page(self) -> str:
        """The page that a sign-in starts on: the first form, or a gateway in front of it."""
        return self.pick("entrance", ("gateway", self.first_form, self.first_form))

    @property
    def identity_check(self) -> str:
        """The page that asks a signed-in user for a PIN or password before a sensitive action."""
        return self.pick("identity check", ("pin", "reauth", "reauth"))


def generate_apps(seed: int) -> list[App]:
    apps = []
    for genre in GENRES.values():
        for name in genre.apps:
            rng = Random(f"{seed}/{name}")
            theme = _generate_theme(rng, genre.dark_share)
            apps.append(App(name, genre, theme, _generate_entries(genre, rng), seed))
    return apps


def _generate_entries(genre: Genre, rng: Random) -> tuple[FeedEntry, ...]:
    return tuple(
        FeedEntry(
            title=f"{qualifier} {subject}",
            subject=subject,
            author=rng.choice(PEOPLE),
            caption=genre.caption.format(small=rng.randint(6, 48), large=rng.randint(55, 340)),
            rating=f"4.{rng.randint(0, 9)} ({rng.randint(12, 900)})",
            photo=rng.choice(genre.photos),
            # The remainder carries the subject, so that a lamp is drawn as a lamp.
            seed=rng.randrange(10_000) * len(genre.subjects) + number,
        )
        for qualifier, (number, subject) in product(genre.qualifiers, enumerate(genre.subjects))
    )
