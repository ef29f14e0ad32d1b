"""Take out of a page what is there for a browser: scripts, menus, footers and permalinks.

Code blocks, tables and the main heading stay wherever they stand, since a wrong guess would lose them.
"""

import re

from lxml.html import HtmlElement

_UNSEEN = ("head", "script", "style", "svg", "template", "iframe", "canvas", "select", "input", "textarea")
_ROLES = frozenset({"navigation", "search", "banner", "contentinfo", "menu", "menubar", "toolbar"})
_MENU = re.compile(
    r"(?i)(?:^|\s)(?:site-|page-|md-|wy-|sphinx)?(?:nav|navbar|navigation|navpath|sidebar|breadcrumbs?|footer"
    r"|skip-?(?:link|nav|to-content)|cookie-(?:banner|consent|notice))(?:\s|$)"
)
_LINE_NUMBERS = frozenset({"linenos", "lineno", "linenodiv", "rouge-gutter", "gutter", "lnt", "ln"})
_PERMALINK_TEXTS = frozenset({"", "¶", "#", "§", "🔗", "⚓", "◆", "\u200b"})


def is_code_block(element: HtmlElement) -> bool:
    return element.tag == "pre" or (element.get("class") == "fragment" and element.tag == "div")


def strip_unseen(page: HtmlElement) -> None:
    """Remove what a reader does not see as text: scripts, controls, line numbers and permalinks."""
    for element in list(page.iter(*_UNSEEN)):
        if element.get("type", "").startswith("math/tex"):
            element.tag = "code"
        else:
            element.drop_tree()
    for element in page.xpath("//pre//button | //pre//*[@class] | //td[@class] | //div[@class='line']/span"):
        numbers = not _LINE_NUMBERS.isdisjoint(element.get("class", "").split())
        if element.tag == "button" or (numbers and "".join(element.text_content().split()).isdigit()):
            element.drop_tree()
    for link in page.xpath("//a[contains(@href, '#')][not(.//img)][not(ancestor::pre)]"):
        mark = link.text_content().strip()
        if mark in _PERMALINK_TEXTS or (len(mark) == 1 and "headerlink" in link.get("class", "")):
            link.drop_tree()


def strip_boilerplate(page: HtmlElement) -> None:
    """Remove menus, footers and all that lies outside the page's main element."""
    mains = page.xpath("//main | //*[@role='main']")
    mains = [main for main in mains if main.text_content().strip()]
    precious = {*page.iter("table", "h1"), *filter(is_code_block, page.iter("pre", "div")), *mains}
    holders: set[HtmlElement] = set()
    for element in precious:
        while (element := element.getparent()) is not None and element not in holders:
            holders.add(element)
    size = len(page.text_content())
    waiting = [(child, bool(mains)) for child in page]
    while waiting:
        element, unwanted = waiting.pop()
        if element in precious and element not in mains:
            continue
        unwanted = element not in mains and (unwanted or _is_boilerplate(element, size, in_main=bool(mains)))
        if unwanted and element not in holders:
            element.drop_tree()
        else:
            waiting += [(child, unwanted) for child in element]


def _is_boilerplate(element: HtmlElement, page_size: int, *, in_main: bool) -> bool:
    if element.tag in ("ul", "dl") and (links := element.findall(".//a")):
        # The headings say again what a table of contents says.
        within_page = len(links) > 2 and all(link.get("href", "").startswith("#") for link in links)
        if within_page and sum(map(_letters, links)) >= _letters(element):
            return True
    marked = element.tag == "nav" or element.get("role") in _ROLES or (element.tag == "footer" and not in_main)
    if not marked and not _MENU.search(f"{element.get('class', '')} {element.get('id', '')}"):
        return False
    if len(element.text_content()) > page_size * 0.9:
        return False
    # A name alone may be a section about navigation, or a sidebar of prose. A menu is mostly links.
    return marked or sum(map(_letters, element.iter("a"))) * 2 >= _letters(element)


def _letters(element: HtmlElement) -> int:
    return len("".join(element.text_content().split()))
