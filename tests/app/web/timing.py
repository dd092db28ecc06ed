"""Times the page on a large memory. Run it by name: `pytest -s tests/app/web/timing.py`."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import pytest

from memorist.memory.account import open_account
from memorist.memory.facts import remember_fact

CONVERSATION_COUNT, MESSAGE_COUNT, FACT_COUNT, RUN_COUNT = 2000, 2000, 1000, 7

# From the action, or from the start of loading, to the frame after the result is there.
MEASURE_SCRIPT = """async () => {{
    const $ = (s) => document.querySelector(s), count = (s) => document.querySelectorAll(s).length;
    const waitForFrame = () => new Promise(requestAnimationFrame);
    let start = performance.now();
    {action};
    while (!({done})) await waitForFrame();
    await waitForFrame();
    return performance.now() - start;
}}"""

LINKS = "count('.conversations a')"
FILTER = "$('[name=filter]').value = 'n999'; $('[name=filter]').dispatchEvent(new Event('input'))"
STEPS = {
    "load the page": ("start = 0", f"{LINKS} == 50"),
    "next 50 conversations": ("$('.list-footer button').click()", f"{LINKS} == 100"),
    "open a long conversation": ("$('.conversations a').click()", "count('article') == 50"),
    "earlier 50 messages": ("$('.stored > button').click()", "count('article') == 100"),
    "open the facts": ("location.hash = '/memory/facts'", "count('.fact') == 50"),
    "filter the facts": (FILTER, "count('.fact') == 1"),
}


@pytest.mark.timeout(300)
def test_time_the_lists(open_page, key, api, server, import_messages):
    async def add_facts():
        account = await open_account("alice", server.settings)
        texts = [f"I like the band n{n}" for n in range(FACT_COUNT)]
        for text in texts:
            await remember_fact(account, text)

    turn = [("user", "Tell me more"), ("assistant", "Here is **more**:\n\n- one\n- two\n" * 5)]
    import_messages(
        *((f"c{n}", *message) for n in range(CONVERSATION_COUNT - 1) for message in turn)
    )
    import_messages(*(("long", *message) for message in turn * (MESSAGE_COUNT // 2)))
    with ThreadPoolExecutor() as pool:
        pool.submit(asyncio.run, add_facts()).result()
    assert len(api.get("/api/facts").json()) == FACT_COUNT

    times = {name: [] for name in STEPS}
    page = open_page(key)
    page.locator(".conversations a").first.wait_for()
    for _ in range(RUN_COUNT):
        page.goto(server.url, wait_until="commit")
        for name, (action, done) in STEPS.items():
            times[name].append(page.evaluate(MEASURE_SCRIPT.format(action=action, done=done)))
    for name, durations in times.items():
        print(f"{name}: median {median(durations):.0f} ms, slowest {max(durations):.0f} ms")
