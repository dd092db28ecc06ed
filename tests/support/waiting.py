import asyncio


async def wait_until(condition, timeout=30):
    """Poll `condition` until it is true. Raise TimeoutError after `timeout` seconds."""
    async with asyncio.timeout(timeout):
        while not condition():
            await asyncio.sleep(0.02)
