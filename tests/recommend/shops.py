"""Small streams whose truth is plain."""

import random

from streampref import HPref, Learner, PolynomialRater
from tests.choices.streams import flattened

KINDS = ("boots", "sandals", "trainers")


def met(user, *items, **fields):
    return [{"type": "interaction", "user": user, "item": item} | fields for item in items]


def page(user, shown, *clicked, **fields):
    return {"type": "page", "user": user, "shown": list(shown), "clicked": list(clicked)} | fields


def stocked(products):
    return [{"type": "item", "item": item, "features": features} for item, features in products.items()]


def crowd(counts, seed=0, **fields):
    """Each item is met by so many people, who meet nothing else."""
    items = [item for item, count in counts.items() for _ in range(count)]
    random.Random(seed).shuffle(items)
    return [event for n, item in enumerate(items) for event in met(f"one-{seed}-{n}", item, **fields)]


def shoes(each=10):
    return {f"{kind}-{n}": {"kind": kind, "price": 40 + 7 * n} for kind in KINDS for n in range(each)}


def loyal(users=90, each=10, visits=4):
    """User n meets only shoes of kind n % 3."""
    draw, events = random.Random(0), []
    for user in range(users):
        events += met(f"user-{user}", *(f"{KINDS[user % 3]}-{n}" for n in draw.sample(range(each), visits)))
    draw.shuffle(events)
    return events


def mixed(count, seed=0, users=12, items=25):
    """Every kind of event that reaches the recommender, in runs, with and without features and contexts."""
    draw, events = random.Random(seed), []

    def some(n):
        return [f"i{item}" for item in draw.sample(range(items), n)]

    while len(events) < count:
        kind, is_plain = draw.choice("iiiipppprrkctttmf"), draw.random() < 0.6
        for _ in range(draw.choice((1, 1, 12)) if kind in "ipr" else 1):
            user, shown = f"u{draw.randrange(users)}", some(draw.randint(2, 6))
            features = {"kind": draw.choice(KINDS), "price": draw.randint(10, 90)}
            item = shown[0] if is_plain or draw.random() < 0.7 else {"id": shown[0], **features}
            answer = {"user": None if draw.random() < 0.1 else user}
            if not is_plain:
                answer |= {"weight": draw.choice((1, 1, 1, 0, 0.5, 3))}
                answer |= {"context": {"device": draw.choice("ab")}} if draw.random() < 0.6 else {}
            events.append(
                {
                    "i": met(user, item, kind=draw.choice((None, "view", "purchase", "hide")))[0] | answer,
                    "p": page(user, [item, *shown[1:]], *draw.sample(shown, draw.randint(0, 2))) | answer,
                    "r": {"type": "rating", "item": item, "rating": draw.randint(1, 5)} | answer,
                    "k": {"type": "pick", "chosen": shown[1], "among": [item, *shown[1:]]} | answer,
                    "c": {"type": "choice", "a": item, "b": shown[1], "choice": "a"} | answer,
                    "t": stocked({shown[0]: features})[0] | {"available": draw.random() < 0.8},
                    "m": {"type": "merge", "old": user, "user": f"u{draw.randrange(users)}"},
                    "f": {"type": "forget", "user": user},
                }[kind]
            )
    return events[:count]


def taught(*streams, **limits):
    learner = Learner(HPref(**limits), PolynomialRater(**limits))
    for events in streams:
        learner.process_many(events)
    return learner


def kinds_of(items):
    return {item.split("-")[0] for item in items}


def state_of(model):
    return flattened(model.to_state())


def lists_of(learner):
    return [
        learner.recommend(user, 30, scores=True, context=context)
        for user, context in (("u1", None), ("u2", {"device": "a"}), (None, None))
    ]
