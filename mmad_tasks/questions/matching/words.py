"""Reduce a phrase to the concepts it affirms and those it denies."""

import re
from functools import cache, lru_cache

import snowballstemmer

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
top upper uppermost topmost above north, bottom lower lowermost beneath below underside base south
center centre central middle midpoint centered centrally, left leftmost, right rightmost
edge border rim margin perimeter periphery boundary, entire whole throughout everywhere overall
inside inner interior internal within, outside outer exterior external, 1 single, 2 pair couple
12 dozen, 0 none, several multiple many numerous cluster series, small tiny little minor slight
large big huge major, long elongated lengthy, thin narrow fine hairline, round circular circle disc
rectangle rectangular oblong, triangle triangular, hexagon hexagonal, line linear streak stripe
dark black darkened, pale light faded whitish, gray grey, red reddish, yellow yellowish
green greenish, blue bluish, brown brownish, shiny glossy gloss reflective, metal metallic steel
wood wooden timber, fabric cloth textile woven, missing absent absence lack gone lost omitted empty
extra additional surplus excess, crack fracture fissure split, broken break broke snapped shattered
chip nick, scratch scrape scuff scuffed abrasion gouge, cut slit slash incision sliced
hole puncture perforation pierced pinhole drilled bored, dent indentation depression
crushed squashed smashed squeezed crumpled flattened, bent bend crooked curved kinked bowed
deformed deformation warped misshapen distorted distortion, fold crease wrinkle
bump bulge lump raised protrusion swollen, rust corrosion corroded oxidation oxidized
tear torn rip, stain smudge blotch smear, spot speck dot fleck
color colour hue shade tint discoloration discolored discoloured
contamination contaminated contaminant dirt debris foreign
misaligned misalignment misplaced displaced shifted offset skewed tilted, open unsealed
blurred blurry fuzzy illegible, print imprint lettering text writing, rough coarse uneven
liquid fluid water wet moisture humidity damp, glue adhesive, join connect attach
leak leakage spill seep escape, reduce decrease lessen diminish reduction less
increase improve enhance better boost more, weak weaken, strength strong, effect affect impact
appearance aesthetic cosmetic visual, function functionality work operate performance
fail failure malfunction, risk danger hazard unsafe, spoil spoilage stale rot decay perish
wire conductor strand, cap lid, life lifetime lifespan
"""

_TOKEN = re.compile(r"\d+(?:\.\d+)?|[a-z]+|[^\W\d]|[,.;:!?\n]")
# Phrases whose words mean something else apart. Each group is named for the word it stands for.
_PHRASE = pattern(r"""
    \b(?:(?P<missing>(?:is|are)(?: not|n't) (?:there|present|included)|not (?:there|present)
    |left out|(?:fell|fallen|c[ao]me) off)
    |(?P<spoil>(?:go|goes|going|gone) (?:bad|off))
    |(?P<faded>lost (?:its |their )?colou?r|washed out)
    |(?P<noneof>none of (?:the (?:\w+ )?(?:above|options|choices)|these|them)|(?=neither))
    |(?P<allof>all (?:of )?(?:the above|these|them|three))
    |(?P<image>both (?:the )?(?:images|pictures)|right (?=in|at|on|next))
    |(?P<deformed>out of shape)
    |(?P<misaligned>out of (?:place|line|position|alignment)|off.cent(?:er|re)))\b
""")
_NEGATED = pattern(r"""
    n't\b|\b(?:cannot|rather than|instead of|as opposed to|unlikely to)\b
    |\bun(?=affected|changed|damaged)
""")
_NEGATORS = frozenset({"no", "not", "never", "neither", "nor", "without", "unlike", "nothing"})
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
    text = _NEGATED.sub(" not ", _PHRASE.sub(lambda phrase: f"{phrase.lastgroup} ", text.lower()))
    for word in _TOKEN.findall(text):
        if word in _NEGATORS:
            current = denied
        elif word in _SCOPE_ENDS:
            current = affirmed
        elif word not in _FILLER_WORDS:
            stem = _stem(DIGITS.get(word, word))
            current.add(listed_concepts().get(stem, stem))
    return frozenset(affirmed), frozenset(denied)
