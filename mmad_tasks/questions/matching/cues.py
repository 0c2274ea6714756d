"""The words that speak for or against an option. All patterns read lower-case text."""

import re
from enum import IntEnum

from mmad_tasks.questions.matching.plain_text import pattern

CONCLUSION = pattern(r"""
    \b(?:therefore|thus|hence|(?:(?<![a-z] )|(?<=and ))so(?! far| that)|so(?= (?:it|the|i)\b)
    |all things considered|overall|in summary|in short|on balance|ultimately|consequently
    |conclu\w+|verdict|result(?=:))\b|因此|所以|综上|故
""")
CONTRAST = re.compile(r"\b(?:but|however|yet|except|though|on the other hand|in fact)\b|但")
NEGATION = pattern(r"""
    n't\b|[没无未不]|\b(?:no(?! doubt)|not(?! only| sure| certain)|never|neither|nor|without|cannot
    |nothing|none(?= of|:)|unable|unlike|unlikely to|rather than|free (?:of|from)|absence of)\b
""")
CONDITION = re.compile(r"\b(?:if(?! i ha)|were it|otherwise)\b")
# Without one of these, an everyday word such as "left" or "great" may say nothing of the image.
ON_TOPIC = pattern(r"""
    \b(?:(?:image|picture|surface|side|area|piece|sample|reference|template|defect|appear|seem)s?
    |looks|visible|located|found|detected|it's|there's|(?:the|this) (?:object|product|item|part))\b
""")


class Stance(IntEnum):
    DENIED = -2  # "B is wrong" takes back a chosen option, which a passing negation does not.
    REJECTED = -1  # "Glare would not look like B"
    NEUTRAL = 0
    SUPPORTED = 1  # "B matches the image"
    CONCLUDED = 2  # "so B"
    DECLARED = 3  # "B is correct"


def _around(before: str, after: str) -> re.Pattern[str]:
    """A mention that comes straight after some words, or before others, perhaps with a link."""
    link = r"""[)"'.,]? ?(?:[-—:(→] ?)?(?:(?:which|this|that|it|however),? )?"""
    return pattern(rf"""^[^#*]*?(?:(?:{before}) ?["']?[#*]|[#*]{link}(?:{after}))""")


# Up to five words that do not start a new thought.
_A_FEW_WORDS = r"""(?: (?!(?:but|so|and|then|thus|therefore|except|than|because|just|only|due)\b)
    [\w'-]+){0,5}"""
_SUPPOSING = r"""\b(?:going to \w+|thought|(?:initially|at first|first glance),?|whether|if
    |(?:first|initial) (?:guess|impression|answer|lean\w+)|might think|should (?:have|show)
    |there should be|expected)"""
_DISMISSING = r"""\b(?:rul\w+ out|eliminat\w+|exclud\w+|(?:mistaken|confused) \w+|(?:incorrect
    |wrong)(?: \w+)?:|instead of|as opposed to|(?:better|more \w+) than
    |reject\w*|discard\w*|dismiss\w*|(?:left|right) of|(?:away|far) from|opposite)
    (?: options?| both| any)?"""
_REJECTING = f"(?:{NEGATION.pattern}|{_SUPPOSING}){_A_FEW_WORDS}|{_DISMISSING}|不是|排除|而非"
_CHOOSING = r"""\b(?:go(?:ing)? with|lean\w*(?: towards?)?|choos\w+|pick|select|prefer|opt for|say
    |settle on|stick\w* with|go for|make that|(?:chang|switch)\w*(?: \w+){0,2} to
    |guess|leav\w+(?: us with| only)?|left with|(?:points?|correspond\w+|has) to(?: be)?|must be
    |should be|total(?: of| is|:)?|making|(?:that|this|which) (?:makes|gives))|[=→]|->|选择?"""
_RANKING = r"""\b(?:best|closest|better|most \w+|only|correct|right|main|primary|remaining)\b
    [\w' ]{0,50}(?: is| be|:)
    |\b(?:best (?:\w+ as|\w+ by|matches|fits)|most (?:likely|probably|consistent with))"""
_ASSERTING = r"""\b(?:is|it's|are|(?:to|would) be|but|match\w+|fits|like|consistent with|indicat\w+
    |suggest\w*|likely|probably|clearly|actually|think|believe|count|shows?|see|has)
    (?: (?:located|\w+ly|just|in|at|on|near)){0,2}:?|[是为]"""

_IS = r"""(?:(?:is|are|was|seems?|looks?|appears?|would be|must be)(?: to be)? )?
    (?:(?:also|all|both|therefore|the|a|my|\w+ly) ){0,3}"""
_WRONG = r"""(?:incorrect|wrong|false|unlikely|less\b|impossible|implausible|irrelevant|unrelated
    |inconsistent|absent|(?:(?:can(?: \w+)? be )?(?:ruled|excluded|eliminated)|out)\b|tempting
    |\w+ at first|too \w+)|fails?\b|contradicts?|makes no
    |(?<=[#*)])\?|(?<![.,] )no(?:[.,;]|$)|(?<=-)(?:free|like)\b|[✗❌]|错误"""
_DOES_NOT = r"""(?:also )?(?:(?:is|are|was|does|do|can|would)(?: \w+ly| also)? ?(?:not|n't)\b|can't
    |would (?!be (?:the|my|correct)))"""
_APPLY = r"(?: \w+){0,2} (?:match|fit|appl|correct|right|likely|visible|present|the case|it\b)"
_CORRECT = r"(?:correct|right(?! \w)|(?:(?:right|final|best) )?(?:answer|choice|option))\b(?! if)"
_BEST = r"""(?:best|closest|better|most (?!common)\w+|more (?:likely|accurate|plausible)|only
    |it is\W*$|remains\W*$)|(?:\w+ ){1,4}(?:best|better)\b|makes the most|(?:\w+ )?in total|最"""
_FITS = r"(?:match|fit|describes|consistent|true|visible|present|likely|yes|plausible|because)"

_CLEAR = r"""(?: \w+){0,2}(?:(?::| is| are| looks?| appears?) (?:fine|normal|intact|clean|undamaged)
    | (?:shows?|has) no)\b|(?: \w+)? in the (?:reference|template|normal)"""

# These read a sentence with the mention replaced by "#" for a letter or "*" for an option's text.
# The first that is found gives the stance.
STANCES = (
    (pattern(rf"\*(?:{_CLEAR})"), Stance.REJECTED),  # "The top left is clean"
    (pattern(r"except [#*] (?:are|can)"), Stance.CONCLUDED),  # "All except A are wrong"
    (_around("(?:it|this) is not|'s not", f"{_IS}{_WRONG}|{_DOES_NOT}{_APPLY}"), Stance.DENIED),
    # In "it is (C), which does not wash off", the negation is about something else.
    (pattern(rf"(?:'s| is| be| as| see| shows) #\W*(?:which )?{_DOES_NOT}"), Stance.SUPPORTED),
    (_around(_REJECTING, f"{_DOES_NOT}|不"), Stance.REJECTED),
    (_around(r"^\W*correct:", f"{_IS}{_CORRECT}|[✓✔✅]|是?正确"), Stance.DECLARED),
    (pattern("^(?:while|although) [^,]*[#*]"), Stance.REJECTED),
    (_around(f"{_CHOOSING}|{_RANKING}|(?:{CONCLUSION.pattern}).*", _IS + _BEST), Stance.CONCLUDED),
    (_around(_ASSERTING, f"{_IS}{_FITS}|符合"), Stance.SUPPORTED),
)
# "The reference has four" says nothing of the query image.
OF_THE_REFERENCE = pattern(r"""
    (?:^|, )(?:in )?the (?:reference|template|normal)(?:(?!query|but|while|second|this)[^,;])*$
""")
HEADING_AGAINST = pattern(r"\b(?:not|others?|incorrect|wrong|out|elimin\w+)\b[^.,]*:$")
# An option that follows one of these is being weighed, not given as the answer.
TENTATIVE = pattern(r"""
    \b(?:may|might|could|if|let|first(?! image)|initial\w*|start|begin|consider|check|between|not
    |candidates?|possib\w+|(?:options|choices)(?!,| given| provided)|(?:an)?other)\b
""")
# An option's text answers the question if the sentence is about the defect, and not, say, a logo.
SUBJECT = pattern(r"\b(?:defect|flaw|fault|damage)[^,]*$|\b(?:it|this)(?:'s| is| seems)(?: \w+)? $")

# These read the remark after an item of a list, as in "B. Crack: none is visible."
REMARK_AGAINST = pattern(r"""
    ^(?!\W*(?:yes|correct)\b).*?(?:\b(?:no|not|none|nothing|incorrect|wrong|unlikely|absent|would
    |less|ruled out|irrelevant|smooth|uniform|undamaged
    |fine|intact|normal|clean|but|all (?:\w+ ){0,3}(?:present|there))\b|n't|[✗❌不])
""")
REMARK_IN_FAVOUR = pattern(rf"\b(?:{_FITS}|correct|clear|best|there is)")

# "I cannot see any defect" is an answer, so seeing counts only when its object is the image.
REFUSAL = pattern(r"""
    (?:can ?not|can't|couldn't|won't|(?:able|possible|hard|difficult|ability) to)(?: \w+ly| be)?
    [ ](?:help|assist|answer|provide|determin|tell|say|decide|evaluat|comply|make(?! out)
    |judge|assess|analy[sz]|process|view
    |access|interpret|inspect|identify(?! any)|(?:see|open)(?: \w+){0,3} (?:image|picture|photo))
    |please (?:provide|upload|share)|\bno (?:image|picture|idea)|as an ai\b|i(?:'m| am) not sure
    |(?:don't|do not) (?:know|have access|see an image)|(?:enough|sufficient|more) information
    |i (?:must decline|refuse)|too (?:blurr\w+|dark|unclear) to|无法(?:回答|判断|确定|查看|提供)
""")
