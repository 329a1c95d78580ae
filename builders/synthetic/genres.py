"""The kinds of app, and the words on their pages. Every name is invented."""

from dataclasses import dataclass


def _each(phrases: str) -> tuple[str, ...]:
    return tuple(phrases.split(", "))


PEOPLE = _each(
    "Mara Olsteen, Theo Brandwick, Ines Calvero, Jun Takemora, Priya Nandor, Omar Halvani, Lena Voskin, "
    "Kofi Adamere, Sofia Trelli, Noah Pemberly, Yara Denholt, Ivan Korrel"
)
REMARKS = _each(
    "Are we still on for Friday?, Sounds good to me, I will be ten minutes late, Thanks so much!, "
    "Can you send the photos?, Just got home, Let me check and get back to you, See you at the station, "
    "That looks great, Call me when you are free"
)
REVIEWS = _each(
    "Even better than I expected, Not bad at all, Would happily recommend it, Exactly what I was after, "
    "A little overrated, I keep coming back to this, Shared it with my sister, Love everything about it"
)


@dataclass(frozen=True)
class Genre:
    """An item's title is a qualifier and then a subject. `figure` formats its price, length or age.

    `offer` is the page that an item's main button leads to, and `button` is that button's label.
    """

    apps: tuple[str, ...]
    logos: tuple[str, ...]
    layouts: tuple[str, ...]
    photos: tuple[str, ...]
    qualifiers: tuple[str, ...]
    subjects: tuple[str, ...]
    sections: tuple[str, ...]
    prose: str
    figure: str
    offer: str
    button: str
    members_only: bool = False
    dark_share: float = 0.12

    @property
    def shows_photos(self) -> bool:
        return self.layouts[0] not in ("ledger", "inbox", "tiles")


GENRES = {
    "shop": Genre(
        _each("Cartwhim, Bazello, Thriftle, Nookmart, Wovenna, Dealbury"),
        _each("bag, cart, star, bolt"),
        _each("grid, grid, rows"),
        ("goods",),
        _each("Classic, Everyday, Nordic, Vintage, Compact, Studio, Recycled, Coastal"),
        # In the order of the outlines that goods are drawn with.
        _each("T-shirt, flask, lamp, trainers, tote bag, chair"),
        _each("New in, Deals, Clothing, Living, Outdoors, Gifts"),
        "Made to last from responsibly sourced materials. Ships in two days. Returns are free for a month.",
        "${small}.99",
        "cart",
        "Add to cart",
    ),
    "food": Genre(
        _each("Munchlane, Forkaroo, Platterly, Nibbleport, Supperjet"),
        _each("cup, leaf, bag, heart"),
        _each("rows, cards, grid"),
        ("dish",),
        _each("Spicy, Garden, Smoky, Garlic, Crispy, Sesame, House, Lemon"),
        _each("ramen, pizza, salad, curry, risotto, noodles"),
        _each("Popular, Nearby, Vegan, Lunch, Offers, Late night"),
        "Cooked to order with seasonal produce. Serves one or two. Ask the kitchen about allergens.",
        "${small}.50",
        "cart",
        "Add to order",
    ),
    "travel": Genre(
        _each("Roamwick, Staylark, Trippora, Farefinch, Wanderloom"),
        _each("place, send, home"),
        _each("cards, grid, rows"),
        _each("scenery, skyline"),
        _each("Lakeside, Old Town, Harbour, Alpine, Sunny, Quiet, Riverside, Hilltop"),
        _each("cabin, hotel, loft, villa, hostel, cottage"),
        _each("Weekend, Beach, Cities, Hiking, Family, Budget"),
        "A short walk from cafes and the station. Breakfast is included. Cancel free until the day before.",
        "${large} a night",
        "checkout",
        "Reserve",
    ),
    "social": Genre(
        _each("Chirpory, Glimmerlane, Huddlepop, Snapnook, Kithly"),
        _each("camera, heart, chat, bolt"),
        ("posts",),
        _each("scenery, skyline, dish, face"),
        _each("What a, Another, Such a good, My first, Best ever, A long, One last, A rainy"),
        _each("hike, road trip, weekend, day off, night out, holiday"),
        _each("For you, Friends, Trending, Local, Photos, Groups"),
        "Still thinking about this one. We should all go again soon. More pictures to come!",
        "{large} likes",
        "chat",
        "Comment",
        dark_share=0.3,
    ),
    "news": Genre(
        _each("Daily Quillon, Newsmoor, The Larkpost, Briefmere, The Tolle Times"),
        _each("page, bolt, info"),
        _each("rows, cards"),
        _each("skyline, scenery, face"),
        _each("Council backs, Doubts grow over, Inside the, Voters split on, Work starts on, What next for"),
        _each("rail link, harbour plan, solar farm, new stadium, city budget, housing deal"),
        _each("Top, World, Business, Science, Sport, Culture"),
        "The decision follows months of debate. Officials expect more details next week. "
        "Residents have until the end of the month to respond.",
        "{small} min ago",
        "chat",
        "Join the discussion",
    ),
    "music": Genre(
        _each("Tunemoss, Hummara, Vinylark, Podgrove"),
        _each("note, play, bars"),
        _each("grid, rows"),
        ("art",),
        _each("Midnight, Golden, Electric, Slow, Paper, Neon, Winter, Velvet"),
        _each("echoes, tides, avenue, sessions, hearts, signals"),
        _each("Mixes, Charts, Jazz, Focus, Indie, Workout"),
        "Recorded live over three nights. Twelve tracks, newly remastered. Picked for you this week.",
        "{small} min",
        "player",
        "Play",
        dark_share=0.7,
    ),
    "video": Genre(
        _each("Reelmoth, Clipvale, Streamadel, Flickerbay"),
        _each("play, camera, star"),
        _each("cards, grid"),
        _each("scenery, skyline, art"),
        _each("Beyond the, The last, Secrets of the, Life on the, Return to the, Across the"),
        _each("island, frontier, river, valley, coast, border"),
        _each("Featured, Series, Films, Nature, Kids, Live"),
        "An unlikely crew sets out on one more journey. New episodes arrive weekly. Subtitles available.",
        "{large}K views",
        "player",
        "Watch now",
        dark_share=0.7,
    ),
    "bank": Genre(
        _each("Fernvault, Coinharrow, Ledgerby, Pennymoor, Oakmint Bank"),
        _each("card, leaf, bars"),
        ("ledger",),
        ("skyline",),
        _each("Corner, Northside, Union, Maple, Central, Parkway, Station, Bridge"),
        _each("grocer, pharmacy, fuel, bakery, cinema, books"),
        _each("All, Card, Bills, Savings, Pending, Travel"),
        "Paid with your debit card. This payment has cleared. It counts towards your monthly budget.",
        "-${small}.40",
        "checkout",
        "Pay again",
        members_only=True,
    ),
    "mail": Genre(
        _each("Postwren, Inboxley, Pingmere, Murmurly"),
        _each("mail, chat, send"),
        ("inbox",),
        ("face",),
        _each("Re: the, About the, Notes from the, Plans for the, Moving the, Photos of the"),
        _each("meeting, workshop, trip, launch, party, review"),
        _each("Inbox, Unread, Starred, Work, Family, Archive"),
        "Hope your week is going well. I have added my comments to the draft. Could we talk tomorrow?",
        "{small} min",
        "chat",
        "Reply",
        members_only=True,
    ),
    "notes": Genre(
        _each("Jotterfly, Memoleaf, Listwillow, Scribmoor"),
        _each("page, check, leaf"),
        _each("tiles, tiles, ledger"),
        ("art",),
        _each("Garden, Holiday, Kitchen, Study, Weekly, Birthday, Project, Reading"),
        _each("ideas, list, plan, budget, goals, notes"),
        _each("Recent, Pinned, Work, Personal, Shared, Archive"),
        "Finish the first half by Monday. Ask about the spare keys. Pick up paint and two brushes.",
        "{small} days ago",
        "editor",
        "Edit note",
    ),
}
