"""Reduce a phrase to the concepts it affirms and those it denies."""

import re
from functools import cache, lru_cache

import snowballstemmer

from mmad_tasks.questions.matching.cues import NEGATION
from mmad_tasks.questions.matching.plain_text import pattern

_COUNTING = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen twenty"""
DIGITS = {word: str(number) for number, word in enumerate(_COUNTING.split())}

_FILLER = """a an the this that these those it its they their there here is are was were be been
    being has have had do does did of in on at to for from with by as and or i we you s t may might
    can could would will should which what very some any appear appears seem seems look looks like
    likely image picture photo query object defect visible see shows located so also into up let me
    my your our he she his her answer question option choice given based about then if when how"""
_FILLER_WORDS = frozenset(_FILLER.split())

# Each group is one concept. Everyday words for position, amount and damage; no product's names.
_SYNONYMS = """
top upper uppermost topmost above, bottom lower beneath below underside base, left leftmost
center centre central middle, right rightmost, edge border rim margin perimeter periphery boundary
entire whole throughout everywhere overall, inside inner interior internal within, 1 single, 0 none
outside outer exterior external, 2 pair couple, 12 dozen, small tiny little minor slight
several multiple many numerous cluster series, large big huge major, long elongated
thin narrow fine hairline, round circular circle disc, rectangle rectangular oblong, hexagon
triangle triangular, line linear streak stripe, dark black darkened, pale light faded whitish
gray grey, red reddish, yellow yellowish, green greenish, blue bluish, brown brownish, metal steel
shiny glossy reflective, wood wooden timber, fabric cloth textile woven
missing absent absence lack gone lost omitted empty, crack fracture fissure split, chip nick
broken break broke snapped shattered, scratch scrape scuff scuffed abrasion gouge
cut slit slash incision sliced, hole puncture perforation pierced pinhole drilled bored
dent indentation depression, crushed squashed smashed squeezed crumpled flattened
bent bend crooked curved kinked, deformed warped misshapen distorted, fold crease wrinkle
bump bulge lump raised protrusion swollen, rust corrosion corroded oxidation, tear torn rip
stain smudge blotch smear, spot speck dot fleck, contamination dirt debris foreign
color colour hue shade tint discoloration discoloured, open unsealed, blurred blurry fuzzy illegible
misaligned misplaced displaced shifted offset skewed tilted, print imprint lettering text writing
rough coarse uneven, liquid fluid water wet moisture humidity damp, glue adhesive
join connect attach, leak leakage spill seep escape, reduce decrease lessen diminish reduction less
increase improve enhance better boost more, weak weaken, strength strong, effect affect impact
appearance aesthetic cosmetic visual, function work operate performance, fail failure malfunction
risk danger hazard unsafe, spoil spoilage stale rot decay, extra additional surplus excess
wire conductor strand, cap lid, life lifetime lifespan
"""

_TOKEN = re.compile(r"\d+(?:\.\d+)?|[a-z]+|[^\W\d]|[,.;:!?\n]")
# Phrases whose words mean something else apart. Each group is named for the word it stands for.
_PHRASE = pattern(r"""
    \b(?:(?P<missing>(?:not|isn't|aren't) (?:there|present|included)|left out
    |(?:fell|fallen|c[ao]me) off)|(?P<spoil>go(?:es|ne)? bad)
    |(?P<faded>lost (?:its )?colou?r|washed out)|(?P<deformed>out of shape)
    |(?P<noneof>none of (?:the (?:above|options)|these|them)|(?=neither))
    |(?P<allof>all (?:of )?(?:the above|these|them|three))
    |(?P<image>both (?:the )?images|right (?=in|at|on|next))
    |(?P<misaligned>out of (?:place|line|position|alignment)|off.cent(?:er|re)))\b
""")
_UNDONE = re.compile(r"\bun(?=affected|changed|damaged)|instead of|as opposed to")
_SCOPE_ENDS = frozenset({*",.;:!?\n", "but", "so", "because", "since", "just", "only", "while"})


@lru_cache(maxsize=16384)
def _stem(word: str) -> str:
    stem = snowballstemmer.stemmer("english").stemWord(word)  # It has state, so none is shared.
    return stem.removesuffix("i")  # It makes "rusti" of "rusty".


@cache
def listed_concepts() -> dict[str, str]:
    """From the stem of each listed word to its concept."""
    groups = [group.split() for group in re.split("[,\n]", _SYNONYMS)]
    return {_stem(word): _stem(group[0]) for group in groups for word in group}


@lru_cache(maxsize=64)  # Several rules ask about the same reply and options.
def concepts(text: str) -> tuple[frozenset[str], frozenset[str]]:
    """The concepts that the text affirms, and those that follow a negation."""
    affirmed: set[str] = set()
    denied: set[str] = set()
    current = affirmed
    text = _UNDONE.sub("not ", text.lower())
    text = NEGATION.sub(" not ", _PHRASE.sub(lambda phrase: f"{phrase.lastgroup} ", text))
    for word in _TOKEN.findall(text):
        if word == "not":
            current = denied
        elif word in _SCOPE_ENDS:
            current = affirmed
        elif word not in _FILLER_WORDS:
            stem = _stem(DIGITS.get(word, word))
            current.add(listed_concepts().get(stem, stem))
    return frozenset(affirmed), frozenset(denied)
