"""The words that speak for or against an option. All patterns read lower-case text."""

import re

from mmad_tasks.questions.matching.plain_text import pattern

CONCLUSION = pattern(r"""
    \b(?:therefore|thus|hence|so(?! far| that)|overall|in (?:conclusion|summary|short)|conclu\w+
    |all things considered|to sum|verdict|ultimately|consequently|on balance|all in all
    |taken together|result:)|因此|所以|综上|故
""")
CONDITION = re.compile(r"\b(?:if(?! i ha)|were it|had it|otherwise)\b")


def _behind(*phrases: str) -> re.Pattern[str]:
    """To search a sentence up to a mention: it ends with one of the phrases."""
    return pattern(rf"""(?:{"|".join(phrases)}) ?["']?$""")


def _ahead(*phrases: str) -> re.Pattern[str]:
    """To match a sentence from a mention on: one of the phrases follows, perhaps after a link."""
    link = r"""[)"'.,]? ?(?:[-—:(→] ?)?(?:(?:which|this|that|it|however|though),? )?"""
    return pattern(f"{link}(?:{'|'.join(phrases)})")


# Up to five words that do not start a new thought.
_A_FEW_WORDS = r"""(?: (?!(?:but|so|and|then|thus|hence|therefore|except|than|because|just|only)\b)
    [\w'-]+){0,5}"""
_NOT = r"""\b(?:not(?! only| sure| certain)|no(?! doubt)|never|neither|nor|without|cannot|nothing
    |none of|unlikely to)|n't"""
_EARLIER_VIEW = r"""\b(?:going to (?:say|pick|choose|answer)|thought|(?:first|was) lean\w+
    |(?:initially|at first|first glance),?
    |(?:first|initial) (?:guess|instinct|impression|answer|choice))"""
_SUPPOSITION = r"""\b(?:whether|if|(?:might|may) (?:think|say|pick)|there should be
    |should (?:have|show)|expected)"""
_DISMISSAL = r"""\b(?:rul\w+ out|eliminat\w+|exclud\w+|reject\w*|discard\w*|dismiss\w*|argue for
    |(?:mistaken|confused) \w+|tempt\w+(?: to \w+)?|wrong to \w+|(?:incorrect|wrong)(?: \w+)?:)"""
_CONTRAST = r"""\b(?:unlike|rather than|instead of|as opposed to|(?:better|more \w+) than
    |free (?:of|from)|absence of|(?:left|right) of|(?:away|far) from|opposite)"""
_CHOOSING = r"""\b(?:go(?:ing)? with|go for|lean\w*(?: towards?| to)?|choos\w+|pick\w*|select\w*
    |prefer|opt for|settle on|stick\w* with|say|guess|vote for|make that
    |(?:chang|switch|revis)\w*(?: \w+){0,2} to)"""
_INFERRING = r"""\b(?:leav\w+(?: us with| only)?|left with|points? to|correspond\w+ to|must be
    |has to be|should be|total(?: of| is|:)?|making|makes|giving|gives)|[=→]|->"""
_RANKING = r"""\b(?:best|closest|better|most \w+|only|correct|right|main|primary|remaining)\b
    [\w' ]{0,50}(?: is| be|:)
    |\b(?:best (?:\w+ as|\w+ by|matches|fits)|most (?:likely|probably|consistent with))"""
_ASSERTING = r"""\b(?:is|it's|are|(?:to|would) be|less \w+ than|but|matches|matching|fits|like
    |consistent with|indicat\w+|suggest\w*|likely|probably|clearly|definitely|actually|instead
    |think|believe|count|shows?|see|has)(?: (?:located|clearly|only|just|in|at|on|near)){0,2}:?"""

REJECTED_BEHIND = _behind(
    f"(?:{_NOT}|{_EARLIER_VIEW}|{_SUPPOSITION}){_A_FEW_WORDS}",
    f"(?:{_DISMISSAL}|{_CONTRAST})(?: (?:options?|both|any))?",
    "不是|不选|排除|并非|而非",
)
EXCEPTED_BEHIND = _behind(r"\b(?:except(?: for)?|other than|apart from|(?:all|everything) but)")
CONCEDED_BEHIND = _behind("^(?:while|although|though|even though) [^,]*")
CONCLUDED_BEHIND = _behind(_CHOOSING, _INFERRING, _RANKING, "[应故]该?[选是为]|选择?")
SUPPORTED_BEHIND = _behind(_ASSERTING, "[是为]")
# "The reference has four" says nothing of the query image.
ABOUT_REFERENCE_BEHIND = _behind(r"""(?:^|, )(?:in )?(?:the|a) (?:reference|template|normal
    |first image)(?:(?!query|but|while|whereas|second|this)[^,;])*""")

_IS = r"""(?:(?:is|are|was|were|seems?|looks?|appears?|remains?|would be|must be)(?: to be)? )?
    (?:(?:also|all|both|still|therefore|thus|indeed|the|a|my|\w+ly) ){0,3}"""
_WRONG = r"""(?:incorrect|wrong|false|unlikely|less\b|impossible|implausible|irrelevant|unrelated
    |inconsistent|absent|out\b|ruled out|excluded|eliminated|unsupported|poor|weak(?:er)?\b
    |a stretch|\w+ at first|tempting|too \w+|(?:can|should) be (?:ruled|excl|elim|disc|rej|dism))"""
_DOES_NOT = r"""(?:(?:also|both|all|clearly) )?
    (?:(?:is|are|was|does|do|can|would|seems?)(?: \w+ly| also)? ?(?:not|n't)\b
    |can't|won't|fails?\b|contradicts?|makes no|would (?!be (?:the|my|correct)))"""
_QUERIED_OR_STRUCK = r"""^[)"']?\?|^ ?[-—:]? ?no(?:[.,;]|$)|^-(?:free|like)\b|[✗✘❌×]"""
_CORRECT = r"""(?:correct|right(?! \w)|(?:right|final|best) (?:answer|choice|option|one)|answer
    |choice)\b(?! (?:if|only|when)\b)"""
_BEST = r"""(?:best|closest|better|most \w+|more (?:likely|accurate|plausible|precise)|only
    |one that|stands|wins|it is\W*$|remains\W*$)"""
_FITS_BEST = r"(?:\w+ ){1,4}(?:best|better)\b|makes (?:the most|more) sense"
_IN_TOTAL = r"(?:\w+ )?(?:in total|in all|total|altogether)\b"
_FITS = r"""(?:match(?:es)?|fits?|describes|consistent|true|accurate|visible|present|likely|yes
    |makes sense|plausible|supported|evident|good|because|since)\b"""

REJECTED_AHEAD = _ahead(_IS + _WRONG, _DOES_NOT, _QUERIED_OR_STRUCK, "不|错误")
DECLARED_AHEAD = _ahead(_IS + _CORRECT, "[✓✔✅]|是?正确")
CONCLUDED_AHEAD = _ahead(_IS + _BEST, _FITS_BEST, _IN_TOTAL, "最|更")
SUPPORTED_AHEAD = _ahead(_IS + _FITS, "符合")
# "The top left is clean" names a place only to clear it.
CLEARED_AHEAD = pattern(r"""
    (?: \w+){0,2}(?::| (?:is|are|looks?|appears?|seems?)(?: to be)?)
    [ ](?:fine|normal|intact|clean|undamaged|unaffected|ok)\b
    |(?: \w+){0,2} (?:shows?|has|have) no\b
    |(?: \w+)? in the (?:reference|template|normal)
""")

# These read the remark after an item of a list, as in "B. Crack: none is visible."
REMARK_AGAINST = pattern(r"""
    ^(?!\W*(?:yes|correct|true)\b).*?
    (?:\b(?:no|not|none|nothing|never|cannot|incorrect|wrong|false|unlikely|absent|would|ruled out
    |less|irrelevant|inconsistent|fine|intact|normal|clean|straight|undamaged|but|smooth|uniform
    |all (?:\w+ ){0,3}(?:present|there|in place))\b|n't|[✗✘❌不])
""")
REMARK_IN_FAVOUR = pattern(r"""
    \b(?:yes|correct|true|match\w*|fits?|consistent|visible|present|clear(?:ly)?|exactly|likely
    |best|accurate\w*|there is|there are)\b|[✓✔✅]
""")
