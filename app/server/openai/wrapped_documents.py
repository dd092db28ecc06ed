"""Separates a message's own words from the documents that a client wraps around them.

Only the markup is read, so the wording and the language of a client's template don't matter.
"""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from memorist.core.attachments import MAX_ATTACHMENTS, Attachment
from memorist.core.limits import MAX_NAME_CHARS
from memorist.core.text import sanitize_text, to_single_line

_ATTRIBUTES = r"(?P<attributes>\s[^<>]{0,2000})?(?<!/)>"
_WRAPPER_TAG = re.compile(
    r"<(?P<tag>context|documents?|attachments?|attached_files|file_content|environment_details"
    rf"|file(?=\s)){_ATTRIBUTES}"
)
_DOCUMENT_TAG = re.compile(rf"<(?P<tag>source|document|attachment|file){_ATTRIBUTES}")
_QUERY_TAG = re.compile(rf"<(?P<tag>user_query|userRequest){_ATTRIBUTES}")
_NAME_ATTRIBUTE = re.compile(r'\b(?:name|filename|path|filePath|title)="([^"]+)"')
_FILE_REFERENCES = re.compile(r"(?:\s*<file\s[^<>]*/>)*\s*")


@dataclass(frozen=True, slots=True)
class UnwrappedText:
    text: str
    attachments: list[Attachment] = field(default_factory=list)
    template: str = ""
    """The client's instructions for using the documents."""


@dataclass(frozen=True, slots=True)
class _Element:
    tag: str
    attributes: str
    body: str
    start: int
    end: int


def unwrap_documents(text: str) -> UnwrappedText:
    """Return `text` without its wrapper elements, and their documents as attachments."""
    if not (wrappers := list(_find_elements(text, _WRAPPER_TAG))):
        return UnwrappedText(text)
    attachments = _to_attachments([item for w in wrappers for item in _list_documents(w)])
    before, *after = _split_around(text, wrappers)
    if queries := list(_find_elements(remainder := _join_texts([before, *after]), _QUERY_TAG)):
        template = _join_texts(_split_around(remainder, queries))
        return UnwrappedText(_join_texts([query.body for query in queries]), attachments, template)
    # Only a program writes sources, and its template precedes them.
    if any(wrapper.body.lstrip().startswith("<source ") for wrapper in wrappers[:1]):
        return UnwrappedText(_join_texts(after), attachments, before.strip())
    return UnwrappedText(remainder, attachments)


def _find_elements(text: str, opening_tag: re.Pattern[str]) -> Iterator[_Element]:
    """Yield the outermost block elements outside code fences, in linear time."""
    unclosed_tags: set[str] = set()
    end = scanned = fence_count = 0
    for match in opening_tag.finditer(text):
        tag, start = match["tag"], match.start()
        if start < end or tag in unclosed_tags:
            continue
        fence_count += text.count("```", scanned, start)
        scanned = start
        is_block = start == end or text[start - 1] == "\n" or text.startswith("\n", match.end())
        if fence_count % 2 or not is_block:
            continue
        # A document can contain the closing tag, and a message has only one context.
        find = text.rfind if tag == "context" else text.find
        if (body_end := find(f"</{tag}>", match.end())) < 0:
            unclosed_tags.add(tag)
            continue
        end = scanned = body_end + len(f"</{tag}>")
        yield _Element(tag, match["attributes"] or "", text[match.end() : body_end], start, end)


def _list_documents(wrapper: _Element) -> list[tuple[str, str]]:
    """Return the name and text of each child of `wrapper`, and of the text between them."""
    if _FILE_REFERENCES.fullmatch(wrapper.body):
        return []
    children = list(_find_elements(wrapper.body, _DOCUMENT_TAG))
    remainder = _join_texts(_split_around(wrapper.body, children))
    return [*((_get_name(c), c.body) for c in children), (_get_name(wrapper), remainder)]


def _get_name(element: _Element) -> str:
    match = _NAME_ATTRIBUTE.search(element.attributes)
    name = to_single_line(sanitize_text(html.unescape(match[1])), MAX_NAME_CHARS) if match else ""
    return name or element.tag


def _to_attachments(documents: list[tuple[str, str]]) -> list[Attachment]:
    """Join the excerpts of each document. Past `MAX_ATTACHMENTS` / 2, join the documents too."""
    texts_by_name: dict[str, list[str]] = {}
    for name, text in documents:
        if name not in texts_by_name and len(texts_by_name) >= MAX_ATTACHMENTS // 2 - 1:
            name, text = "other documents", text.strip() and f"{name}:\n{text}"
        if text.strip():
            texts_by_name.setdefault(name, []).append(text)
    return [Attachment(name, _join_texts(texts)) for name, texts in texts_by_name.items()]


def _split_around(text: str, elements: list[_Element]) -> list[str]:
    starts = [0, *(element.end for element in elements)]
    ends = [*(element.start for element in elements), len(text)]
    return [text[start:end] for start, end in zip(starts, ends, strict=True)]


def _join_texts(texts: list[str]) -> str:
    return "\n\n".join(filter(None, map(str.strip, texts)))
