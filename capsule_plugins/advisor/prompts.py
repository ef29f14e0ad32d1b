"""Read what a prompt asks for, and whether it goes on with the task in hand."""

import re
from collections.abc import Collection
from typing import NamedTuple

from capsule_core import Engine
from capsule_plugins.advisor import fingerprints
from capsule_plugins.advisor.task import Task
from capsule_plugins.kit.words import normalize

_ALWAYS_CONTINUES_WORDS = 4
_SHORT_WORDS = 9
_CUED_WORDS = 30
_SAME_TASK_OVERLAP = 0.34
_COMPLEX_CHARS = 1_200
_COMPLEX_STEPS = 4

# All patterns are matched against text without case or accents.
# `re` compiles them on first use, so a cold hook pays for few.
_PASTED = r"(?s)```.*?(?:```|\Z)|<!--.*?(?:-->|\Z)|(?m:^ {0,3}>[^\n]*)"
_NEW_TASK = (
    r"(?m)^\W{0,4}(?:\w+\W{1,3}){0,4}?(?<!not a )(?:(?:new|next|different|another|separate) (?:task|topic)\b"
    r"|unrelated(?: \w+)?[:,.]|something else[:,.]|start (?:over|fresh)"
    r"|switching (?:gears|topics?)|(?:yeni|baska) (?:bir )?(?:gorev|konu)"
    r"|neue aufgabe|neues thema|nueva tarea|otra tarea|nouvelle tache|nova tarefa|новая задача)"
    r"|^\W{0,4}(?:新任务|新的任务|新しいタスク|새 작업|새로운 작업)"
)
_CONTINUES = frozenset(
    "continue proceed resume go keep carry retry again still also and but ok okay yes no yep nope thanks that it "
    "same actually instead devam yeniden tekrar tamam evet hayir hala peki weiter weitermachen nochmal continua "
    "continuar sigue continuez encore продолжаи продолжи дальше".split()
)
_REFERS_BACK = frozenset("it that them those again too same still instead above rest remaining".split())
_TASK_VERBS = frozenset(
    "add analyse analyze audit build change check convert create debug delete deploy design document explain find "
    "fix implement improve integrate investigate make migrate move optimise optimize port read refactor remove "
    "rename replace review rewrite run set show test translate update upgrade write".split()
)
_COURTESY = frozenset("please now next then can could would you let s lets i want need to we".split())
_LANES = {
    "figma": r"\bfigma",
    "firebase": r"\bfirebase|\bfirestore|\bcrashlytics",
    "localization": r"\blocali[sz]ation|\blocali[sz]e (?!the (?:bug|error|fault|problem))"
    r"|\bi18n\b|\bl10n\b|\byerellestir|\btranslate (?:the|our) (?:app|ui)\b",
    "media": r"\b(?:generate|create|record|resize|transcode) (?:\w+ ){0,3}(?:images|videos?|screenshots|icons)\b",
    "store": r"\b(?:app|play) ?store\b|\bgoogle play\b|\btestflight\b|\bstore listing",
    "stripe": r"\bstripe\b",
}
_SUBAGENTS = (
    r"\bsub[- ]?agent|\balt ?ajan|\bfan[- ]out\b|\bdelegate (?:this|that|it|each|the \w+ to)\b"
    r"|@agent-|子代理|サブエージェント"
    r"|\b(?:use|using|spawn|launch|start|run|ask|have|with|via|parallel|multiple|several) (?:[\w-]+ ){0,3}agents?\b"
    r"|\b(?:task|agent) tool\b|\bagent team|\bagents? in parallel"
)
_WORKTREE = r"\bwork[- ]?trees?\b"
# After a modal verb, these say what a program is to do: "the handler should return the full result".
_WANTS = (
    r"(?<!should )(?<!must )(?<!fails to )"
    r"(?:show|give|print|paste|send|want|need|(?<!\w )return|display|include|keep|use|see|with|provide|dump)"
)
_UNCUT = r"(?:raw|full|exact|complete|entire|whole|verbatim|unfiltered|untruncated|unabridged|uncompressed)"
_OUTPUT = r"(?:(?:tool|command|test|build|terminal|console) )?(?:outputs?|logs?|results?|details?)\b"
_CLAUSE, _CLAUSE_END = r"(?:^|[.,;!?] |\n|\bplease )", r"(?: please)?(?:[.,;!\n]|$)"
_RAW = (
    rf"\b{_WANTS} (?:\w+ ){{0,3}}{_UNCUT},? (?:{_UNCUT} )?{_OUTPUT}"
    rf"|(?:^|[.,;!?(] ?|\n|\bplease ){_UNCUT} {_OUTPUT}(?: please| only| for this| from now|\W*$|[.,;!)])"
    rf"|\b(?:show|give|send) me (?:the )?{_UNCUT} (?:errors?|traceback|stack ?trace|numbers|text|contents?|diff)\b"
    rf"|{_CLAUSE}(?:show|paste|print) (?:the )?{_UNCUT} (?:errors?|traceback|stack ?trace|diff){_CLAUSE_END}"
    rf"|{_CLAUSE}(?:verbatim|no truncation|(?:do not|don't) (?:truncate|shorten|summari[sz]e)(?: it)?){_CLAUSE_END}"
    r"|(?:^|[.,;!?] |\n|\b(?:please|and) )(?:show|paste|print|quote) (?:\S+ ){1,4}verbatim\b"
    r"|\bin full detail|\b(?:outputs?|logs?|results?|everything) (?:in full|verbatim|raw|unfiltered|untruncated)\b"
    r"|\b(?:do not|don't|never|without) (?:truncat|shorten|compress|summari[sz])\w* (?:\w+ ){0,2}"
    r"(?:outputs?|logs?|results?|anything)\b"
    r"|\b(?:ham|tam) cikti|\b(?:tum|butun|tam) (?:detay|ayrinti)|\b(?:vollstandige|rohe)n? ausgabe|\bsalida completa"
    r"|\bsortie (?:brute|complete)|полныи вывод|(?:完整|原始)的?输出|(?:完全な|生の)出力"
)
_DETAIL = (
    r"\bin (?:\w+ )?(?:detail|depth)\b|\bin-depth\b|\bstep[- ]by[- ]step\b|\bline[- ]by[- ]line\b|\bat length\b"
    r"|\b(?:detailed|thorough|comprehensive|exhaustive|full|complete|long) (?:\w+ )?"
    r"(?:answer|explanation|report|analysis|review|walkthrough|guide|write-?up|list|breakdown|essay|description)"
    r"|\b(?:be|think|explain) (?:\w+ )?(?:thorough|exhaustive|verbose|hard|deeply)|\bultrathink\b"
    r"|\d[ -](?:words?|pages?)\b|\b(?:list|explain|describe) (?:all|every|each)\b"
    r"|\bdetayli|\bayrintili|\bausfuhrlich|\ben detal|подробн|详细|詳しく"
)
_NEGATION = r"(?:\b(?:no|not|never|without|avoid|dont)|n't) (?:(?!and |but )[\w-]+ ){0,4}$"
_NEGATION_AFTER = r"\w* (?:kullanma|acma|istemiyorum)\b"


class Intent(NamedTuple):
    """All that is taken from a prompt."""

    trivial: bool
    complex: bool
    lanes: tuple[str, ...]
    detail: bool
    raw: bool
    subagents: bool
    worktree: bool
    says_new: bool
    follows_on: bool
    """It is too short, or too plainly a reply, to be a task of its own."""
    terms: list[int]
    phrases: list[int]

    def continues(self, task_terms: Collection[int]) -> bool:
        """Say whether the prompt goes on with the task whose prompts had these terms."""
        if self.says_new:
            return False
        shared = len(set(self.terms).intersection(task_terms))
        return self.follows_on or shared >= max(1, _SAME_TASK_OVERLAP * len(self.terms))

    def add_to(self, task: Task) -> None:
        """Make what the prompt asks for hold for the rest of *task*."""
        task.prompts += 1
        task.trivial &= self.trivial
        task.complex |= self.complex
        task.lanes = sorted({*task.lanes, *self.lanes})
        task.asks_detail |= self.detail
        task.asks_raw |= self.raw
        task.asks_subagents |= self.subagents
        task.asks_worktree |= self.worktree


def read_prompt(prompt: str, engine: Engine) -> Intent:
    """Work out what a prompt asks for. The result holds none of its text."""
    text = normalize(fingerprints.clip(prompt)).replace("\r\n", "\n").strip()
    words = fingerprints.words_in(text)
    # What the user pasted or quoted asks for nothing.
    own = re.sub(r"[^\S\n]+", " ", re.sub(_PASTED, "\n", text))
    length = fingerprints.length_in_words(words)
    opening = next((word for word in words if word not in _COURTESY), "")
    gives_order = opening in _TASK_VERBS and length > 1
    lanes = tuple(lane for lane, pattern in _LANES.items() if _is_asked(pattern, own))
    raw = _is_asked(_RAW, own)
    # A slash command or a skill stands for instructions that no hook sees.
    is_shortcut = bool(re.match(r"[/$][a-z][\w:-]*(?:\s|$)", own))
    is_small_question = text.endswith(("?", "？")) and length <= 7 and not re.search(r"\w[._/]\w|`|why\b", text)
    return Intent(
        trivial=not (gives_order or lanes) and (length <= _ALWAYS_CONTINUES_WORDS or is_small_question),
        complex=len(text) > _COMPLEX_CHARS or len(re.findall(r"(?m)^ ?(?:\d\d?[.)]|[-*]) ", own)) >= _COMPLEX_STEPS,
        lanes=lanes,
        detail=raw or _is_asked(_DETAIL, own),
        raw=raw,
        subagents=is_shortcut or _is_asked(_SUBAGENTS, own),
        worktree=is_shortcut or _is_asked(_WORKTREE, own),
        says_new=bool(re.search(_NEW_TASK, own[:200])),
        follows_on=_follows_on(words, length, gives_order) or text.startswith("<task-notification>"),
        terms=fingerprints.term_hashes(words, engine),
        phrases=fingerprints.phrase_hashes(text, engine),
    )


def _follows_on(words: list[str], length: float, gives_order: bool) -> bool:
    """Say whether a message is a reply. Length decides first, as it needs no knowledge of the language."""
    if length <= _ALWAYS_CONTINUES_WORDS:
        return True
    if length <= _SHORT_WORDS and (not gives_order or not _REFERS_BACK.isdisjoint(words)):
        return True
    return length <= _CUED_WORDS and words[0] in _CONTINUES


def _is_asked(pattern: str, text: str) -> bool:
    """Say whether *pattern* occurs in *text* without a negation beside it."""
    return any(
        not re.search(_NEGATION, text[max(0, match.start() - 60) : match.start()].rpartition("\n")[2])
        and not re.match(_NEGATION_AFTER, text[match.end() : match.end() + 30])
        for match in re.finditer(pattern, text)
    )
