"""The names that columns go by, and how users' own words are matched and quoted."""

import difflib
import re
import shlex
import unicodedata
from collections.abc import Iterable, Sequence

# By role, best first. The later ones are those of xlogit, logitr, mlogit, evalica and arenas.
NAMES = {
    "user": "user userid",
    "task": "task taskid chid obsid choiceid choiceset setid set qid",
    "item": "item itemid movieid",
    "a": "a modela itema left home hometeam",
    "b": "b modelb itemb right away awayteam",
    "choice": "choice winner result winnermodela",
    "chosen": "chosen choice best selected",
    "available": "available avail av availability",
    "weight": "weights sampleweight surveyweight weight",
}
SURVEY_NAMES = {
    "user": "respondent respondentid respid personid individual participant subjectid",
    "item": "alt altid alternative concept",
}
# Too loose to act on, but good enough to suggest.
GUESSES = {
    "user": "judge voter rater customer",
    "task": "block question trial case scenario",
    "item": "label product film movie title name option",
    "a": "first player1 team1 item1 model1 option1 optiona white",
    "b": "second player2 team2 item2 model2 option2 optionb black",
    "choice": "preferred preference vote outcome ftr chosen label",
    "chosen": "mode depvar decision response value y",
    "rating": "stars score grade value",
    "rank": "ranking place position",
    "clicked": "clicks opened tapped purchased bought booked converted",
}
CONTEXT = "context."
BLANKS = {"", "na", "n/a", "#n/a", "nan", "null", "-"}
_INDEX = re.compile(r"|unnamed:\d+|indexlevel\d+|level0|\.\.\.1|row(names|id|number|no|nr)|#")


def plain(name: str) -> str:
    """A name or a label without its letter case, spaces, and the marks that options are written with."""
    return re.sub(r"[\s\x00-\x1f\x7f-\x9f_,=-]", "", unicodedata.normalize("NFKC", name)).casefold()


def label(text: str) -> str:
    """An answer's label without what does not change its meaning."""
    if text.lower() in BLANKS:
        return "blank"
    if re.fullmatch(r"[-+]?\d+([.,]\d*)?", text):
        return re.sub(r"\.0*$", "", text.replace(",", ".").lstrip("+"))
    return plain(text).removesuffix(".") or text


def is_index(name: str, position: int) -> bool:
    """Whether this is what pandas, polars, R or a spreadsheet calls its row numbers."""
    return bool(_INDEX.fullmatch(plain(name))) or (not position and plain(name) in ("index", "row"))


def is_identifier(name: str) -> bool:
    return bool(re.search(r"(\b|_)(?i:id|sku)$|[a-z]I[dD]$", name))


def near(name: str, known: Iterable[str]) -> str:
    """The end of a message about a name that matches nothing."""
    spellings = {plain(other): other for other in known if other}
    close = difflib.get_close_matches(plain(name), spellings, 1)
    if close:
        return f"did you mean {spellings[close[0]]!r}?"
    return f"there are {quoted(spellings.values()) or 'none'}"


def listed(words: Sequence[str], most: int = 16) -> str:
    shown = [word[:80] if word.isprintable() else repr(word[:80]) for word in words[:most]]
    return ", ".join(shown) + (f" and {len(words) - most:,} more" if len(words) > most else "")


def quoted(words: Iterable[str]) -> str:
    return listed([repr(word[:70]) for word in words], 100)


def option(flag: str, parts: Iterable[str | tuple[str, str]]) -> str:
    """An option to paste into a shell. A pair is written `left=right`, and `plain` finds it again."""
    pairs = ((part,) if isinstance(part, str) else part for part in parts)
    text = ",".join(
        "=".join(re.sub(r"[\s\x00-\x1f\x7f-\x9f,=]", " ", word) for word in pair) for pair in pairs
    )
    return f"{flag} {shlex.quote(text)}"
