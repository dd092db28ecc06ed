"""Runs axe-core on a page."""

from axe_playwright_python.sync_playwright import Axe

FIND_VIOLATIONS = """async (options) => {
    const { violations } = await axe.run({ ...options, resultTypes: ["violations"] });
    return violations.filter(({ impact }) => ["serious", "critical"].includes(impact))
        .flatMap(({ id, nodes }) => nodes.map((node) => [id, node.html, node.failureSummary]));
}"""


def find_violations(page):
    """Run all of axe-core in the light theme, and its contrast rule in the dark one."""
    if page.evaluate("typeof axe") == "undefined":
        page.evaluate(Axe().axe_script)
    page.emulate_media(color_scheme="dark")
    violations = page.evaluate(FIND_VIOLATIONS, {"runOnly": ["color-contrast"]})
    page.emulate_media(color_scheme="light")
    return violations + page.evaluate(FIND_VIOLATIONS, {})
