import base64

import pytest

from memorist import Memory
from tests.support.graph_servers import create_thread_id, get_transcript_texts


def build_input(block):
    return {"messages": [{"role": "user", "content": [{"type": "text", "text": "Read"}, block]}]}


async def test_a_document_block_is_attached_and_an_image_needs_vision(server, alice, ollama):
    client = server.client(alice)
    thread = await create_thread_id(client)
    document = {"type": "text-plain", "title": "lease.md", "text": "Notice takes three months."}
    await client.runs.wait(thread, "agent", input=build_input(document))
    assert '<attachment name="lease.md">\nNotice takes three months.' in ollama.prompt()
    assert (await Memory(alice.name).search("notice months"))[0].name == "lease.md"

    url = "data:image/gif;base64," + base64.b64encode(b"GIF89a").decode()
    image = {"type": "image_url", "image_url": {"url": url}}
    with pytest.raises(Exception, match="can't read images"):
        await client.runs.wait(thread, "agent", input=build_input(image))
    assert await get_transcript_texts(alice, thread) == ["Read", "Noted."]
