"""Blank out the citations and software versions in a write-up, whose numbers are no results.

A bare number is never enough: each pattern needs the words or the shape of a citation around it.
"""

import re

_YEAR = r"(?:1[6-9]|20)\d\d[a-z]?(?!\w|[.,]\d|\s?%)"
_YEARS = rf"{_YEAR}(?:,\s{_YEAR}){{0,9}}"
_NAME = r"\b[A-ZÀ-ÖØ-ÞĀ-Я](?:[^\W\d_]|['’-]){1,40}+[*_]{0,2}"
_WHOLE = r"(?!\.?\d|\s?%)"
_PAGES = rf"[A-Za-z]?\d{{1,7}}(?:\s?(?:--?|[–—])\s?[A-Za-z]?\d{{1,7}})?{_WHOLE}"

_IDENTIFIER = re.compile(
    r"\b10\.\d{4,9}/(?!\d{1,3}\.\d+\b(?![./]\w))[^\s|]{1,200}"  # A DOI, but not two results with a slash between.
    r"|(?:\barxiv(?:\s(?:preprint|id))?:?\s?|\babs/)\d{4}\.\d{4,5}(?:v\d+)?|\b\d{4}\.\d{4,5}v\d+"
    r"|\b(?:arxiv:\s?[a-z.-]{2,20}|[a-z]{2,7}-[a-z]{2,3}|math|cs)/\d{7}\b"
    r"|\b(?:ISBN(?:-1[03])?|ISSN|PMID|ORCID|RFC):?\s?\d[\dX-]{2,20}|\b(?:\d{4}-){3}\d{3}[\dX]\b|https?://\S+",
    re.IGNORECASE,
)
_AUTHOR_YEAR = re.compile(
    rf"\bet\sal\.?[*_]?,?\s[(\[]?{_YEARS}(?::\s?{_PAGES})?"  # Brown et al. 2001
    rf"|{_NAME}\s[(\[]{_YEARS}(?::\s?{_PAGES})?(?=[)\];]|,\s(?:pp?|ch|sec|eq|thm)\b|,\s[A-Z])"  # Wilson (1927)
    rf"|(?:{_NAME}|\b[A-Z]\.),\s{_YEARS}(?::\s?{_PAGES})?(?=[)\];.,])"  # Wilson, 1927.
    rf"|{_NAME}\s{_YEARS}(?::\s?{_PAGES})?(?=[)\];]|,\spp?\.)"  # (Wilson 1927)
    rf"|{_NAME}\s(?:and|&)\s{_NAME},?\s{_YEARS}"  # Agresti and Coull 1998
    rf"|\b[A-Z]\.\s\({_YEAR}\)|{_NAME}(?<=['’]s)\s{_YEAR}"  # Wilson, E. B. (1927); Wilson's 1927 interval
    rf"|{_NAME}\.?\s[*_]{{0,2}}\d{{1,4}}[*_]{{0,2}}[,:]\s?{_PAGES}\s\({_YEAR}\)"  # Nature 521, 436 (2015)
)
_VOLUME_AND_PAGES = re.compile(
    rf"{_NAME}\.?,?\s[*_]{{0,2}}\d{{1,4}}[*_]{{0,2}}(?:\s?\(\d{{1,4}}(?:[-–]\d+)?\)(?:[,:]\s?{_PAGES})?"
    rf"|:\s?{_PAGES}|,\s(?=\d+(?:-|–)){_PAGES})(?:,\s{_YEAR}|\s\({_YEAR}\))?"
)
_ARTICLE_SIGN = re.compile(r"\bet\sal\b|\d\(\d{1,4}\):\s?\d")
_LOCATOR = re.compile(
    rf"\b(?:vol\.|volume(?=\s\d+,\s(?:no|issue|pp?|pages))|no\.|pp?\.|pages(?=\s\d+[-–])|ch\.|chapter)\s?{_PAGES}"
    r"|(?<=,\s)issue\s\d+\b|\b\d{1,2}(?:st|nd|rd|th)\sed(?:\.|ition)"
    r"|(?-i:Theorem|Thm\.|Lemma|Corollary|Proposition|Algorithm|Section|Sec\.|§)\s?[1-9]\d?(?:\.\d\d?)*+(?!\w|\s?%)"
    r"|\\cite[a-z]{0,9}\*?(?:\[[^\]\n]{0,80}\]){0,2}\{[^}]{0,300}\}|\[-?@[^\]\n]{1,300}\]|\[\^\d{1,3}\]",
    re.IGNORECASE,
)
_SOFTWARE = (
    "python|julia|matlab|stata|java|rust|gcc|clang|cuda|cudnn|ubuntu|debian|macos|numpy|scipy|pandas|polars"
    "|matplotlib|seaborn|scikit-learn|sklearn|statsmodels|pytorch|torch|torchvision|tensorflow|keras|jax"
    "|dask|pymc|stan|apache|cc[ -]by(?:-[a-z]{2}){0,2}"
)
# After a bare name, 0.93 or 76.5 is more likely its score than its version.
_VERSION = re.compile(
    rf"\b(?:version\s|(?:{_SOFTWARE})[\s-](?=[1-9]\.|[12]\d\.)|(?-i:R\s(?=[2-9]\.)))\d{{1,4}}\.\d{{1,2}}(?:\.\d+)*+"
    r"(?!\d|\s?(?:%|×|(?:x|times|m?s|seconds|minutes|points|[kmg]b)\b))",
    re.IGNORECASE,
)
_BIBTEX = re.compile(r"^@[a-z]+\{[^\s,]{1,100},(?:\s*+\w+\s*+=.*+){1,40}", re.IGNORECASE | re.MULTILINE)

_HEADING = re.compile(r" {0,3}#{1,6}\s|\*\*[^*]+\*\*:?\s*$")
_LIST_HEADING = re.compile(
    r"[#*_\s\d.]{0,20}(?:references?|bibliography|(?:works|literature) cited|literature|citations?|sources)[*_:#\s]*",
    re.IGNORECASE,
)
_ENTRY_START = re.compile(r"\s*(?:[-*+]\s+)?\\?\[\^?(\d{1,3})\\?\]|\s*(\d{1,3})[.)]\s|\s*[-*+]\s")
_NUMBERED_CITATION = re.compile(r"\\?\[(\d{1,3}(?:\s?[,–-]\s?\d{1,3}){0,20})\\?[\],]")
_LONE_YEAR = re.compile(rf"(?<![\w.]){_YEAR}")
_PART_OF_TITLE = re.compile(r"(?<![\w.])(?!0\.\d)\d++(?:\.\d++)*+(?!\s?%)")
_INTEGER = re.compile(rf"(?<![\w.])\d+{_WHOLE}")


def without_citations(text: str) -> str:
    """Give *text* with its citations replaced by spaces. Every line keeps its number."""
    blocks, labels, in_list = [], set(), False
    for block in _blocks(text):
        if _LIST_HEADING.fullmatch(block):
            in_list = True
        elif _HEADING.match(block):
            in_list = False
        start = _ENTRY_START.match(block)
        is_entry = in_list or bool(start and start[1])
        if is_entry and (_LONE_YEAR.search(block) or _IDENTIFIER.search(block)):
            labels.add(start and (start[1] or start[2]))
            # A title can hold any number but a proportion. A footnote may well make a claim beside its source.
            is_footnote = not in_list or block.lstrip().startswith("[^")
            harmless = _INTEGER if is_footnote else _PART_OF_TITLE
            block = harmless.sub(_blank, _without_inline_citations(block))
        blocks.append(_without_inline_citations(block))

    def blank_if_listed(found: re.Match[str]) -> str:
        """`[12, 15]` is an interval unless the reference list has such entries."""
        return _blank(found) if labels.issuperset(re.findall(r"\d+", found[1])) else found[0]

    return _NUMBERED_CITATION.sub(blank_if_listed, _BIBTEX.sub(_blank, "\n".join(blocks)))


def _blocks(text: str) -> list[str]:
    """Split Markdown into headings, list items and paragraphs."""
    blocks: list[list[str]] = []
    has_ended = True
    for line in text.split("\n"):
        stands_alone = bool(not line.strip() or _HEADING.match(line) or _LIST_HEADING.fullmatch(line))
        if has_ended or stands_alone or _ENTRY_START.match(line):
            blocks.append([])
        blocks[-1].append(line)
        has_ended = stands_alone
    return ["\n".join(lines) for lines in blocks]


def _without_inline_citations(block: str) -> str:
    """Blank one paragraph's citations. `Name 16(2)` could be a mean and its deviation, so it needs one nearby."""
    patterns = [_IDENTIFIER, _AUTHOR_YEAR, _LOCATOR, _VERSION]
    if any(sign.search(block) for sign in (_IDENTIFIER, _AUTHOR_YEAR, _ARTICLE_SIGN)):
        patterns.append(_VOLUME_AND_PAGES)
    letters = list(block)
    for pattern in patterns:
        for found in pattern.finditer(block):
            letters[found.start() : found.end()] = _blank(found)
    return "".join(letters)


def _blank(found: re.Match[str]) -> str:
    return re.sub(r"[^\n]", " ", found[0])
