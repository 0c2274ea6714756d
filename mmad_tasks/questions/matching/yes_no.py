"""Read a sentence as yes or no. MMAD's yes-or-no question is always whether there is a defect."""

import re

from mmad_tasks.questions.matching.cues import CONCLUSION, CONTRAST, ON_TOPIC
from mmad_tasks.questions.matching.plain_text import Options, pattern, sentences

# A word for yes or for no, or a whole sentence that only agrees or disagrees.
_YES = pattern(r"""
    (?:yes+(?! or |/)|yeah|yep|yup|affirmative)\b|(?:oui|sí|ja|true)\b(?! \w)|是的|[是有](?!\w)
    |(?:definitely|certainly|absolutely|indeed|i (?:think|believe) so
    |(?:i think |indeed,? )?(?:there|it) (?:is|are|does|has)(?: one)?)(?:\.|$)
""")
_NO = pattern(r"""
    (?:no+(?! or |/| doubt| question| idea| problem,| s[eé])|nope|nein)\b|否|不是|not really
    |(?:non|false|none|nothing|negative)(?![\w-]| \w)|(?:\w+ly )?not(?: at all| that i |\.|$)
    |i (?:don't|do not) (?:think|believe) so|(?:there|it) (?:is|are|does) ?n[o']t(?: any)?(?:\.|$)
""")

# Signs come in four kinds: general verdicts (defect, flawless) and details (finding, sound).
_DEFECT = r"""defect\w*|anomal\w+|abnormal\w*|flaw(?:s|ed)?|fault[sy]?|imperfections?|damaged?
    |issues?|problems?|wrong|amiss|unusual|irregularit\w+|reject\w*|the ordinary|stands? out"""
_FINDING = r"""crack\w*|scratch\w*|dent(?:s|ed)?|holes?|stain(?:s|ed)?|chip(?:ped|ping)|a chip
    |broke\w*|break\w*|bent|missing|absent|tears?|torn|ripped|cuts?|rust\w*|corro\w+|discolo\w+
    |contamina\w+|deform\w+|mis(?:align|plac|shap|print|match|label)\w+|spots?|marks?|specks?
    |blemish\w*|leak\w*|crush\w+|fray\w+|loose|warp\w+|burn\w+|foreign|debris|smudge\w*|scuff\w*
    |punctur\w+|fractur\w+|split|bulg\w+|wrinkl\w+|creas\w+|peel\w+|worn|twisted|swapped|extra
    |squ[ae]\w+ed|melted|exposed|gap|bubbles?|residue|dirty?|mou?ldy?|opened|irregular|uneven
    |differ\w*|deviat\w+|discrepanc\w+|inconsisten\w+|incorrect\w*|lacks?|faded|out of place|fails?
    |instead of|upside down|too (?:long|short|many|few|low|high)|fewer|protrud\w+|stick\w* out
    |crooked|tilted|skewed|shifted|displaced|detached|distort\w+|swollen|snapped|shatter\w+|nick\w*
    |goug\w+|scrap\w+|abrasions?|smear\w*|blotch\w*|blurr\w+|pit(?:s|ted|ting)|burrs?|flak\w+
    |bumps?|wear|tamper\w+|disrupt\w+|(?:is|are|looks) (?:bad|off|gone)|an error|rubbed off|stray
    |stripped|crumb\w+|(?:und|ov)erfill\w+|eroded|spill\w+|rotten|soiled|fused|unravel\w+"""
_FLAWLESS = r"""flawless|faultless|pristine|acceptable
    |(?:good|mint|new) (?:condition|shape|part|product)
    |pass(?:es)?|within (?:\w+ ){0,2}(?:tolerance|range|limits|spec\w*|variation)|harmless
    |(?:normal|natural) (?:\w+ )?(?:variation|texture|grain|feature|part|pattern)s?
    |(?:object|product|item|query|query image) (?:is|looks|appears|seems)(?: to be)? (?:normal|fine)
    |(?:just|only|merely|due to|caused by|it is|it's) (?:a |the )?
    (?:reflection|shadow|light(?=ing)|glare)\w*"""
_SOUND = r"""normal|fine|intact|good|ok|okay|perfect\w*|undamaged|unbroken|unblemished|identical
    |same|match\w*|consistent with (?:the|it)|uniform\w*|clean|smooth|as expected|as it should
    |in order|in place|proper\w*|correct\w*|alike|like the|similar|conforms?
    |excellent|great|meets|satisfactory|complete|straight|aligned|sealed|centered|looks? right"""
_SIGN = pattern(rf"""
    (?<![a-z])(?:
    (?P<flawless>(?:[a-z]+[- ]free\b(?! of| from)|non-?defective|{_FLAWLESS})\b|合格)
    |(?P<defect>(?:{_DEFECT})\b|缺陷|异常|瑕疵|问题|损坏)
    |(?P<finding>(?:{_FINDING})\b|划痕|裂|破损|污|缺失|变形)
    |(?P<sound>(?:{_SOUND})\b|正常|完好|一致))
""")
# These signs are common in any text. They count on the topic, on their own or after a verb.
_EVERYDAY = pattern(r"""
    good|great|ok|same|match|similar|like|in order|issue|problem|differ|consist|\w+ free|mark|问题
""")
_PREDICATE = pattern(r"""
    ^(?!ok|great)\w+\W*$|thing\b|[没有]问题|(?:\b(?:is|are|has|any|all|not?)|ly|n't)
    (?: the| an?)? (?:good(?! \w)|ok|same|ma[tr]|similar|in order|issue|problem(?!,)|differ|consist)
""")
_NEGATION = pattern(r"""
    \b(?:no(?! doubt| question)|not(?! only)|never|none|nothing|neither|nor|without|cannot|unable
    |rather than|free (?:of|from)|absence of|devoid of|zero|fail\w* to (?:see|find))\b
    |n't|[没无未不]
""")
_DOUBLE_NEGATION = re.compile(r"(?:\bnot|n't) (?:\w+ly )?(?:free (?:of|from)|without)\b")
_FLAWS_ABSENT = pattern(rf"\b((?:{_DEFECT}|{_FINDING})(?: (?:and|or) \w+)?) (?:is|are) absent")
_NEGATION_AHEAD = pattern(r"""
    ["']?(?: \w+)?(?:: ?["']?(?:no|none|false)\b
    | (?:is|are|was|were|can)(?: ?not|n't) (?:be )?
    (?:visible|present|found|seen|detect|observ|evid))
""")
# A comma does not end a clause: "no cracks, dents or stains" denies all three.
_CLAUSE_END = pattern(r"""
    [;—]|\b(?:although|while|whereas|because|since|so|which)\b
    |\b(?=(?:apart|aside) from|other than)|(?:,| and|:) (?=(?:the|it|there|this|one|i|its|has|is)\b)
    |(?<=[^\x00-\x7f]),
""")
# The "normal" of "the normal sample" is a name, not a verdict.
_REFERENCE = pattern(r"""
    (?<!is a )(?<!'s a )(?<!be a )(?:normal|good|defect-free|reference|template)
    (?: reference| template)? (?:sample|image|one|example|reference|template|picture)s?
""")
# Clauses that plan, ask, suppose, or speak of something else than the flaw in the query image.
_BESIDE_THE_POINT = pattern(r"""
    \b(?:whether|if|let me|let's|need to|(?:check|look|inspect|search|scan)\w* (?:\w+ ){0,3}for
    |(?<!able )to (?:determine|identify|check|decide|detect)|(?:could|might|may) include|options
    |possible defects|otherwise|the rest|(?<!each )other(?! than)|else(?:where)?|further
    |would(?! pass| fail))\b|\?
    |\b(?:differences?|variations?) in (?:the )?(?:light|angle|position|rotation|image|brightness)
    |^\W*(?:in )?the (?:reference|first image)(?!.*(?:query|second|both))
""")


def yes_and_no(options: Options) -> tuple[str, str] | None:
    """The letters of the one option that says yes and the one that says no, if there are such."""
    opening = {letter: re.split(r"[,.!]", text.lower())[0] for letter, text in options.items()}
    yes = [letter for letter, word in opening.items() if word in ("yes", "true")]
    no = [letter for letter, word in opening.items() if word in ("no", "false")]
    return (yes[0], no[0]) if len(yes) == len(no) == 1 else None


def opening(text: str, options: Options) -> str | None:
    """The letter of Yes or of No, if those are options and the text opens with a word for one."""
    pair, lower = yes_and_no(options), text[:40].lower()
    return pair and (pair[0] if _YES.match(lower) else pair[1] if _NO.match(lower) else None)


def reports_defect(text: str) -> bool | None:
    """Whether the text says that there is a defect; None if it does not say."""
    lines = sentences(_REFERENCE.sub("reference", text.lower()))
    for sentence in reversed(lines):
        conclusion = CONCLUSION.search(sentence)
        verdict = _verdict([sentence[conclusion.end() :]]) if conclusion else None
        if verdict is not None:
            return verdict
    return _verdict(lines)


def answer(text: str, options: Options) -> str | None:
    """The letter of Yes or of No, if those are options and the text says either."""
    pair, lower = yes_and_no(options), text.lower()
    is_telling = any(not _EVERYDAY.match(sign[0]) for sign in _SIGN.finditer(lower))
    is_about = is_telling or ON_TOPIC.search(lower) or _PREDICATE.search(lower)
    if pair and is_about and (verdict := reports_defect(text)) is not None:
        return pair[0] if verdict else pair[1]
    return opening(text, options) or opening(re.split(r"[,:.] |\n", text)[-1], options)


def _verdict(lines: list[str]) -> bool | None:
    """The last general verdict; failing that, one finding outweighs any number of sound parts."""
    general: bool | None = None
    details: list[bool] = []
    parts = (part for line in lines for part in enumerate(CONTRAST.split(line)))
    for after_contrast, clause in ((n, c) for n, part in parts for c in _CLAUSE_END.split(part)):
        if not _SIGN.search(clause) or _BESIDE_THE_POINT.search(clause):
            continue
        clause = _FLAWS_ABSENT.sub(r"no \1", _DOUBLE_NEGATION.sub("", clause))
        negation = _NEGATION.search(clause)
        for sign in _SIGN.finditer(clause):
            denied = bool(negation and negation.start() < sign.start())
            denied = denied or _NEGATION_AHEAD.match(clause, sign.end()) is not None
            is_bad = (sign.lastgroup in ("defect", "finding")) != denied
            if sign.lastgroup in ("defect", "flawless"):
                general = is_bad
            else:
                details.append(is_bad)
                if is_bad and after_contrast:  # "It looks flawless, but the tip is bent."
                    general = general or None
    return any(details) if general is None and details else general
