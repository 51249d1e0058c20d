"""The recommender's priors and thresholds. Times are counted in its events."""

# Interactions

_KINDS = {
    0.0: "dislike disliked dismiss dismissed hide notinterested refund refunded return returned skip skipped",
    2.0: "addtowishlist bookmark favorite favourite like liked save saved share shared wishlist",
    3.0: "addtobasket addtocart basket cart checkout",
    5.0: "bought buy order ordered purchase purchased subscribe transaction",
}
KINDS = {kind: worth for worth, kinds in _KINDS.items() for kind in kinds.split()}
"""The worth of each kind, in views. Any other kind is worth one. At zero an item is only met."""
HISTORY, HISTORY_SLACK = 4096, 64
"""A user's last so many items are held. A cut walks the whole history, so it waits for a few more."""
HALF_LIVES = (100.0, 1e3, 1e4, 1e5, 3e6)
"""Of an item's popularity."""
RESCALE_EVERY = 32_768
"""Popularity is kept in growing units, which are reset before the quickest could overflow."""

# Neighbours

NEAR = 10
"""An item is linked to this many that the user met before it."""
YOUNG_STREAM = 10_000.0
"""A link made at time t weighs (1 + t / this)², so most weight is from the last third of the stream."""
LIST_SIZES, LIST_AFTER = (16, 64, 256), (1, 2, 8)
"""An item has room for so many neighbours once it has been met so many times."""
MOST_LINKS = 50_000.0
"""Past this total weight an item's links are halved, so that they follow change."""

# Cues

PAST, FADES = 64, (0.5, 0.85, 0.97)
"""A user's last so many items have a say in their next, which falls by each factor with each later item."""
UNSEEN_POPULARITY = 0.5
NEW_FOR = 100.0
"""An item is as good as new for this long after it is first met."""
FEW_LINKS = 20.0
"""The neighbours of an item with links of this total weight are trusted halfway."""
USUAL_SHARE = 1 / 2000
"""A neighbour starts to stand out when it has this share of the links."""
FEW_ITEMS = 2.0
"""A taste for features that rests on this many items is trusted halfway."""

# The blend

BLEND = {
    "strangers": ((0.2, 0.3, 0.1, 0.15, 0.25, 0.1, 0.7), 0.3),
    "popularity": ((0.2, 0.4, 0.0, 0.0, 0.1, 0.3, 0.5, -0.2, -0.2), 0.25),
    "neighbours": ((0.8, 1.0, 0.0, 0.6), 0.5),
    "factors": ((0.15, 0.15, 0.1), 0.2),
    "features": ((0.5, 1.0), 1.0),
    "repeats": ((0.0, 1.0), 1.5),
    "ratings": ((0.5,), 0.3),
    "choices": ((1.0,), 0.4),
}
"""For each group of cues: the prior means of their weights, and the standard deviation of each."""
STRANGER_FOR = 0.25
"""A user who has met n items gets the strangers' weights for a share `this / (n + this)` of popularity."""
GROUP_DOUBT = 0.5
"""The weights of a group may also be larger or smaller all together, by about this share."""
CONTENDERS = 128
"""The blend learns to order the best so many, since only the top of a list is seen."""
BLEND_MEMORY = 1000
"""In sampled events."""
SAMPLE_GROWTH, LEAST_SAMPLE_GAP, MOST_SAMPLE_GAP = 1 + 1 / 64, 4, 2500
ITEMS_A_SAMPLE_GAP = 50
"""A sample reads every item's count, so with a huge catalogue the gap is one event for so many items."""
TOP = 10
"""The length of the lists that are scored."""

# The shortlist

WHOLE = 512
"""A catalogue of up to this many rows is scored in full."""
RANKED, POOL = 128, 2048
"""So many of the best for a stranger are scored; with features or a context, the user's best of a pool."""
NEIGHBOURS, LATEST, REPEATS, NEWEST, DRAWN, FAVOURITES = 192, 64, 32, 16, 48, 128
"""Beside them: neighbours, the last met by anyone and by the user, new and random items, the best liked."""
MOST_TRIED = 8192
"""After so many items in order of popularity, a filter is run over the whole catalogue."""
QUICK_CATALOGUE = 20_000
"""The best liked of a larger catalogue are sought only if choices are most of the stream."""

# Refreshes

GROWTH, LEAST_GAP, MOST_GAP, LONGEST_PAUSE = 1.2, 16, 8192, 2048
FACTOR_GROWTH, FACTOR_WINDOW, FACTOR_GAP = 1.3, 300_000, 250_000
"""The factors take a step as the stream grows, or after the gap, on the histories of the latest users."""
MOST_FACTORED = 30_000
ENCODER_SAMPLE, ENCODER_GROWTH = 2048, 1.25

# Pages

USUAL_ODDS, ODDS_VARIANCE = -3.0, 6.0
"""The log odds of a click on an average item in the first slot."""
FEATURE_VARIANCE, GROUP_VARIANCE = 0.6, 0.4
"""Of all features' worth together, and of the factor on each group of cues, whose mean is one."""
POSITION_SLOPE, SLOPE_VARIANCE, WALK_VARIANCE, SLOT_VARIANCE = -0.6, 0.3, 0.1, 0.02
"""The position bias is a line in log(position), plus a random walk in that, plus each slot's own part."""
ITEM_VARIANCE, TASTE_VARIANCE, KEENNESS_VARIANCE, VARIANCE_TRUST = 0.5, 0.3, 0.3, 5.0
"""Where the learned variances start, and how many well-measured items or users that is worth."""
MOST_ITEM_PRECISION, MOST_TASTE_PRECISION, DRIFT = 200.0, 100.0, 1e-6
"""Older evidence gives way past these, and each page adds this share of its prior variance to a weight."""
SURE_BONUS, DRAWN_BONUS = 0.5, 0.6
"""An exploring list adds so many standard deviations of what all share: the second times |N(0, 1)|."""
FEW_PAGES, PAGES_HALF_LIFE = 5.0, 10_000.0
"""Exploring is at half strength with this many recent pages, and off with none."""
LUCKY_BONUS = 1.2
"""The shortlist allows for a bonus of so many standard deviations."""
CONTRASTS, CONTRAST_STEP = 4, 13
"""An interaction in a context is set against so many of the latest ones, this far apart."""

# Similar items

LIKENESS_OF_FEATURES = 0.3
"""What equal features count for, where equal behaviour counts for one."""
EMBEDDING_WORTH = 8.0
"""An embedding counts for so many numbers."""
