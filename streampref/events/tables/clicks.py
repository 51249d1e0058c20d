"""The names of the columns of click logs, in their `plain` forms."""

import re


def _with_ids(nouns: str) -> str:
    return " ".join(f"{noun}id {noun}" for noun in nouns.split())


CLICK_LAYOUTS = ("interactions", "pages")
# By role, best first. A session stands for its user only if nothing else does.
CLICK_NAMES = {
    "user": "uid " + _with_ids("customer member visitor client account anonymous session"),
    "item": "asin isbn stockcode "
    + _with_ids("product sku article movie film video track song artist book game listing")
    + " contentid newsid adid",
    "weight": "count counts plays playcount listencount views viewcount clicks clickcount",
    "kind": "eventtype eventname event actiontype action interactiontype interaction activity "
    "behaviortype behaviourtype behavior behaviour type",
    "page": _with_ids("request slate search srch serp pageview impression list query") + " qid taskid task",
    "shown": "impressions slate items itemids",
    "position": "pos slot rank",
    "viewed": "isview isviewed watched played",
    "clicked": "click isclick isclicked clickbool",
    "carted": "addedtocart addtocart iscart",
    "purchased": "purchase ispurchase ispurchased bought isbuy ordered booked converted conversion",
}
FLAGS = {"viewed": "view", "clicked": "click", "carted": "cart", "purchased": "purchase"}
"""The kind of interaction that a 1 in each of these columns is, weakest first."""

_OWNER = "item|product|article|movie|track|artist|user|customer|visitor|event|order|invoice|transaction"
_TIME = "time(stamp)?(ms|utc)?|ts|date(time)?|day|weekday|month|year|hour|when|tdat"
_FACT = (
    "(sub)?category|genres?|brand|department|title|description|url|referr?er|price|currency|quantity|qty"
    "|session|device|platform|browser|os|agent|ip|country|region|city|locale|language|(sales)?channel"
    "|source|campaign|store|shop|seller|transaction|invoice|notes?|remarks?|comments?|artist|album|author"
)
NO_ANSWER = re.compile(
    rf"({_OWNER}|unix|server|local|view|click|purchase)?({_TIME})"
    r"|(created|updated|occurred|received|viewed|clicked|played|purchased)(at|on)"
    rf"|({_OWNER}|unit|page)?({_FACT})(id|code|name|type|no)?"
    rf"|({_OWNER})name|(event|interaction|log|order|customer|visitor|anonymous|client)?id"
)
"""Columns that logs have, and that are surely neither a rating nor a part of a choice."""
