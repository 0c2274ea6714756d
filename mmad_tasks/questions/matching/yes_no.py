"""Read a sentence as yes or no. MMAD's yes-or-no question is always whether there is a defect."""

import re

from mmad_tasks.questions.matching.cues import CONCLUSION, CONTRAST, NEGATION, ON_TOPIC
from mmad_tasks.questions.matching.plain_text import CONTEXT_CHARS, Options, pattern, sentences

# A word for yes or for no, or a whole sentence that only agrees or disagrees.
# "None" needs its full stop, since a program that has no reply prints the bare word.
_YES_OR_NO = pattern(r"""
    (?P<yes>(?:yes+(?! or |/)|yeah|yep|affirmative|true(?! \w))\b|是的|[是有](?!\w)
    |(?:definitely|absolutely|certainly|indeed
    |i (?:think|believe) so|(?:i think |indeed )?(?:there|it) (?:is|does)(?: one)?)(?:\.|$))
    |(?:no+(?! or |/| doubt| idea| problem,| s[eé])|nope|(?:false|nothing|negative)(?! \w))\b|none\.
    |否|不是|not (?:really|at all|that i )|i do ?n[o']t (?:think|believe) so
    |(?:there|it) (?:is|are|does) ?n[o']t(?: any)?(?:\.|$)
""")

# Signs come in four kinds: general verdicts (defect, flawless) and details (finding, sound).
_DEFECT = r"""defect\w*|anomal\w+|abnormal\w*|flaw(?:s|ed)?|fault[sy]?|imperfections?|damaged?
    |issues?|problems?|wrong|amiss|unusual|irregularit\w+|reject\w*|the ordinary|stands? out"""
_FINDING = r"""(?:crack|scratch|broke|break|rust|corro|discolo|contamina|deform|blemish|leak|crush
    |fray|warp|burn|smudg|scuff|punctur|fractur|bulg|wrinkl|creas|peel|twist|squ[ae]\w+ed|melt|bubbl
    |dirt|differ|deviat|discrepan|inconsisten|protru|distort|goug|scrap|smear|blurr|tamper|disrupt
    |shatter|flak|spill|detach|skew|blotch|abrasion|mou?ld(?=y|\b)|unravel|snapp|ripp|swoll|rott
    |crumb|(?:und|ov)erfill|mis(?:align|plac|shap|print|match)|incorrect|irregular)\w*
    |(?:dent|hole|stain|tear|cut|spot|mark|speck|gap|bump|nick|lack|fail)(?:s|ed)?|chipped|a chip
    |pit(?:s|ted|ting)|burrs?|chipping|stray|fewer|too high|soiled|fused|eroded|an error
    |bent|missing|(?<!s are )absent|torn|loose|foreign|debris|split|worn|wear|swapped|extra|exposed
    |residue|opened|uneven|faded|out of place|instead of|upside down|too (?:long|short|many|few|low)
    |stick\w* out|crooked|tilted|shifted|displaced|(?:is|looks|rubbed) (?:bad|off)|gone|stripped"""
_FLAWLESS = r"""flawless|pristine|acceptable|non-?defective|(?:good|mint) (?:condition|part)|passes
    |within (?:\w+ ){0,2}(?:tolerance|range|limits)|(?:normal|natural) (?:variation|texture|part)s?
    |(?:object|product|item|image) (?:is|looks|appears|seems)(?: to be)? (?:normal|fine)|pass
    |(?:just|only|merely|due to|caused by|it is|it's) (?:a |the )?
    (?:reflection|shadow|lighting|glare)s?|faultless|harmless|natural (?:grain|feature|pattern)s?"""
_SOUND = r"""normal|fine|intact|good|ok|okay|perfect\w*|un(?:damaged|broken|blemished)|identical
    |same|match\w*|consistent with|uniform\w*|clean|smooth|as expected|as it should|in order|meets
    |alike|conforms?|satisfactory|complete|sealed|centered|looks? right
    |in place|proper\w*|correct\w*(?! option| answer)|like the|similar|excellent|straight|aligned"""
_SIGN = pattern(rf"""
    (?<![a-z])(?:(?P<flawless>(?:{_FLAWLESS})\b|合格)
    |(?P<defect>(?:{_DEFECT})\b|缺陷|异常|瑕疵|(?<=[有没在])问题|损坏)
    |(?P<finding>(?:{_FINDING})\b|划痕|裂|破损|污|缺失|变形)
    |(?P<sound>(?:{_SOUND})\b|正常|完好|一致))
""")
# These signs are common in any text. They count on the topic or, in a short reply, after a verb.
_EVERYDAY = re.compile(
    "good$|ok|same|match|similar|like|in order|issue|problem|differ|consist|mark"
)
_PREDICATE = pattern(r"""
    ^(?!ok)\w+\W*$|thing\b|(?:\b(?:is|are|has|any|all|not?)|ly|n't)
    (?: \w+)? (?:good(?! \w)|ok|same|ma[tr]|similar|in order|issue|problem(?!,)|differ|consist)
""")
_DOUBLE_NEGATION = re.compile(r"(?:\bnot|n't) (?:\w+ly )?(?:free (?:of|from)|without)\b")
_NEGATION_AHEAD = pattern(r"""
    [- ]free\b|["']?(?: and \w+| \w+)?(?:: ?["']?(?:no|none|false)\b
    | (?:is|are|was|were) (?:absent|not (?:visible|present|found|seen|detected|observed)))
""")
# A comma does not end a clause: "no cracks, dents or stains" denies all three.
_CLAUSE_END = pattern(r"""
    [;—]|\b(?:although|while|whereas|because|since|so|which)\b
    |\b(?=(?:apart|aside) from|other than)|(?:,| and|:) (?=(?:the|it|there|this|one|i|its|has|is)\b)
    |(?<=[^\x00-\x7f]),
""")
# The "normal" of "the normal sample" is a name, not a verdict.
_REFERENCE = pattern(r"""
    (?<!s a )(?<!be a )(?:normal|good|defect-free)(?: reference)? (?:sample|image|one|reference)s?
""")
# Clauses that plan, ask, suppose, or speak of something else than the flaw in the query image.
_BESIDE_THE_POINT = pattern(r"""
    \b(?:whether|if|let me|let's|need to|(?:check|look|inspect)\w* (?:\w+ ){0,3}for|options
    |(?<!able )to (?:determine|identify|check|detect)|otherwise|the rest|(?<!each )other(?! than)
    |else|further|would(?! pass| fail))\b|\?|differences? in (?:the )?(?:light|angle|position)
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
    pair, said = yes_and_no(options), _YES_OR_NO.match(text[:40].lower())
    return pair[said.lastgroup != "yes"] if pair and said else None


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
    is_predicate = len(lower) < CONTEXT_CHARS and _PREDICATE.search(lower)
    is_about = is_telling or is_predicate or ON_TOPIC.search(lower)
    if pair and is_about and (verdict := reports_defect(text)) is not None:
        return pair[not verdict]
    return opening(text, options) or opening(re.split(r"[,:.] |\n", text)[-1], options)


def _verdict(lines: list[str]) -> bool | None:
    """The last general verdict; failing that, one finding outweighs any number of sound parts."""
    general: bool | None = None
    details: list[bool] = []
    parts = (part for line in lines for part in enumerate(CONTRAST.split(line)))
    for after_contrast, clause in ((n, c) for n, part in parts for c in _CLAUSE_END.split(part)):
        if not _SIGN.search(clause) or _BESIDE_THE_POINT.search(clause):
            continue
        clause = _DOUBLE_NEGATION.sub("", clause)
        negation = NEGATION.search(clause)
        for sign in _SIGN.finditer(clause):
            denied = bool(negation and negation.start() < sign.start())
            if ahead := _NEGATION_AHEAD.match(clause, sign.end()):
                denied = not (denied and ahead[0].endswith("free"))  # "It is not defect-free."
            is_bad = (sign.lastgroup in ("defect", "finding")) != denied
            if sign.lastgroup in ("defect", "flawless"):
                general = is_bad
            else:
                details.append(is_bad)
                if is_bad and after_contrast:  # "It looks flawless, but the tip is bent."
                    general = general or None
    return any(details) if general is None and details else general
