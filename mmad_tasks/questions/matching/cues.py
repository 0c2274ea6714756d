"""The words that speak for or against an option. All patterns read lower-case text."""

import re

from mmad_tasks.questions.matching.plain_text import pattern

CONCLUSION = pattern(r"""
    \b(?:therefore|thus|hence|(?:(?<![a-z] )|(?<=and ))so(?! far| that)|so(?= (?:it|the|i)\b)
    |overall|in (?:conclusion|summary|short)|conclu\w+|all things considered|to sum\w*|verdict
    |ultimately|consequently|on balance|all in all|taken together|result(?=:))\b|因此|所以|综上|故
""")
CONTRAST = re.compile(r"\b(?:but|however|yet|except|though|on the other hand|in fact)\b|但")
# Without one of these, an everyday word such as "left" or "great" may say nothing of the image.
ON_TOPIC = pattern(r"""
    \b(?:(?:image|picture|object|product|item|part|piece|surface|side|area|sample|reference|template
    |defect|flaw|appear|seem)s?|looks|query|visible|located|found|detected|it's|there's)\b|图|产品|物体
""")
# Noise holds lone letters too: no common word, but small letters only or a jumble of characters.
NOISE = pattern(r"""
    (?s)(?!.*(?:\b(?i:is|are|it|of|and|or|to|so|not|the\w*|option|cho\w+|pick|guess|letter|answer
    |maybe|think|say|[a-z]{4,}ly)\b|[一-鿿]))(?:[a-z ]{4,}$|(?=.*[@^~|;%&<>\\!=?])
    (?=.*(?:[a-z][A-Z]|[A-Z]{2}[a-z]|[A-Za-z]\d|\d[A-Za-z]|[^\w\s-]{3}|[@~]|[;%&!?][A-Za-z])))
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
_A_FEW_WORDS = r"""(?: (?!(?:but|so|and|then|thus|hence|therefore|except|than|because|just|only
    |due)\b)[\w'-]+){0,5}"""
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
    |has to be|should be|total(?: of| is|:)?|making|giving|(?:that|this|which|it) (?:makes|gives))
    |[=→]|->"""
_RANKING = r"""\b(?:best|closest|better|most \w+|only|correct|right|main|primary|remaining)\b
    [\w' ]{0,50}(?: is| be|:)
    |\b(?:best (?:\w+ as|\w+ by|matches|fits)|most (?:likely|probably|consistent with))"""
_ASSERTING = r"""\b(?:is|it's|are|(?:to|would) be|less \w+ than|but|matches|matching|fits|like
    |consistent with|indicat\w+|suggest\w*|likely|probably|clearly|definitely|actually|instead
    |think|believe|count|shows?|see|has)(?: (?:located|\w+ly|just|in|at|on|near)){0,2}:?"""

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
    |a stretch|\w+ at first|tempting|too \w+|(?:can|should)(?: all| both)? be
    [ ](?:ruled|excl|elim|disc|rej|dism))"""
_DOES_NOT = r"""(?:(?:also|both|all|clearly) )?
    (?:(?:is|are|was|does|do|can|would|seems?)(?: \w+ly| also)? ?(?:not|n't)\b
    |can't|won't|fails?\b|contradicts?|makes no|would (?!be (?:the|my|correct)))"""
_APPLY = r"""(?: \w+){0,2} (?:match|fit|appl|hold|work|correct|right|true|accurate|likely|possible
    |visible|present|seen?|shown|evident|observed|supported|the case|the answer|it\b)"""
_QUERIED_OR_STRUCK = r"""^[)"']?\?|^ ?[-—:]? ?no(?:[.,;]|$)|^-(?:free|like)\b|[✗✘❌×]"""
_CORRECT = r"""(?:correct|right(?! \w)|(?:right|final|best) (?:answer|choice|option|one)|answer
    |choice)\b(?! (?:if|only|when)\b)"""
_BEST = r"""(?:best|closest|better|most (?!common|often|frequent)\w+
    |more (?:likely|accurate|plausible|precise)|only|one that|stands|wins|it is\W*$|remains\W*$)"""
_FITS_BEST = r"(?:\w+ ){1,4}(?:best|better)\b|makes (?:the most|more) sense"
_IN_TOTAL = r"(?:\w+ )?(?:in total|in all|total|altogether)\b"
_FITS = r"""(?:match(?:es)?|fits?|describes|consistent|true|accurate|visible|present|likely|yes
    |makes sense|plausible|supported|evident|good|because|since)\b"""

REJECTED_AHEAD = _ahead(_IS + _WRONG, _DOES_NOT, _QUERIED_OR_STRUCK, "不|错误")
# These take back an option that the reply has chosen, which a passing negation does not.
DENIED_AHEAD = _ahead(_IS + _WRONG, _DOES_NOT + _APPLY, _QUERIED_OR_STRUCK, "不对|不正确|错误")
DENIED_BEHIND = _behind(r"\b(?:it|this|that|there)(?:'s| \w+)(?: \w+ly)? ?(?:n't|not|no)(?: be)?")
HEADING_AGAINST = pattern(r"\b(?:not|others?|incorrect|wrong|out|elimin\w+|exclud\w+)\b[^.,]*:$")
# An option that follows one of these is being weighed, not given as the answer.
TENTATIVE = pattern(r"""
    \b(?:may|might|could|if|let|first(?! image)|initial\w*|start|begin|consider|check|between|not
    |candidates?|possib\w+|(?:options|choices)(?!,| (?:given|provided))|example,|(?:an)?other)\b|\?
""")
# An option's text answers the question if the sentence is about the defect, and not, say, a logo.
SUBJECT = _behind(
    r"\b(?:defect|flaw|fault|damage)[^,]*", r"\b(?:it|this)(?:'s| is| seems)(?: \w+)?"
)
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

# "I cannot see any defect" is an answer, so seeing counts only when its object is the image.
_TO_ANSWER = r"""help|assist|answer|comply|provide|determin|tell|say|decide|choose|judge|assess|give
    |analy[sz]|process|view|access|interpret|inspect|evaluat|do th|fulfil|make(?! out)
    |identify(?! any)|(?:see|identify|open|load|read)(?: or \w+)?
    [ ](?:the |any |an |your |these |this )?(?:\w+ )?(?:image|picture|photo|attach)"""
REFUSAL = pattern(rf"""
    \b(?:(?:can ?not|can't|couldn't|could not|unable to|not able to|won't|will not|decline to
    |(?:impossible|not possible|hard|difficult|no way) to|ability to|capable of)
    (?: be able to| be| \w+ly)? (?:{_TO_ANSWER})|please (?:provide|upload|share|attach)
    |no (?:image|picture|photo|idea|clue|comment|answer)|as an ai\b|i (?:must decline|refuse)
    |(?:don't|do not) (?:know|have (?:enough|access|sufficient)|see (?:an|any|the) (?:\w+ )?image)
    |images? (?:\w+ ){{0,2}}(?:not|n't|failed to) (?:been )?(?:load|provid|attach|come)
    |(?:not enough|insufficient) (?:\w+ )?information|i(?:'m| am) (?:not sure|unsure)
    |(?:need|require) (?:more|additional|a clearer|a better) (?:info|context|detail|image|photo)
    |too (?:blurr\w+|dark|small|unclear|low\S*) (?:for me )?to (?:answer|tell|say|judge|determ))
    |无法(?:回答|判断|确定|查看|提供|识别图|处理|帮)|不能(?:回答|提供|帮)
""")
APOLOGY = pattern(r"\b(?:sorry|apolog\w+|i'm afraid)\b|抱歉|对不起")
