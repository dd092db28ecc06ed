from html.parser import HTMLParser

from hypothesis import given
from hypothesis import strategies as st

from memorist.server import markdown

TAGS = "p br a em strong s code pre ul ol li blockquote hr table thead tbody tr th td"
ALLOWED = {*TAGS.split(), *(f"h{n}" for n in range(1, 7))}
FRAGMENTS = [
    *"<>\"'`[]()!*|#&\\ \n",
    *("![a](", "[a](", "[a]: ", "[a]", "```", "\n\n", "|:-:|\n", "1. ", "&#106;", "&quot;"),
    *("http://h/", "javascript:", "data:image/png;", "#key=", "//h", "<img src=x", " onload=x"),
]


class TagValidator(HTMLParser):
    def handle_starttag(self, tag, attrs):
        attributes = dict(attrs)
        assert tag in ALLOWED
        assert attributes.keys() <= {"href", "title", "target", "rel", "class", "start"}
        assert attributes.get("href", "http://").startswith("http://")


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=25).map("".join))
def test_no_text_becomes_a_script_an_image_or_a_local_link(text):
    for template in ("{}", "[a]({})", "![{0}](http://h/{0})", "```{}\n```"):
        TagValidator().feed(markdown.to_html(template.format(text)))


def test_text_past_the_limit_is_kept_as_plain_text(monkeypatch):
    monkeypatch.setattr(markdown, "MAX_RENDERED_CHARS", 4)
    assert markdown.to_html("*a* *<b>*") == '<p><em>a</em></p>\n<p class="plain">*&lt;b&gt;*</p>'
