"""Search over a user's messages, and recall of memories for a prompt.

`pipeline.recall_memories` runs these stages in order, and `search.search_messages` the first three.

1. `query` parses the text into terms and speakers, and `intent` classifies its vector.
2. `retrieval` selects candidate passages from the `corpus`, the user's cached `passage_index`.
3. `ranking` scores the candidates' messages.
4. `relevance` rejects those below the intent's threshold, and `selection` those not worth their
   tokens.
5. `trimming` cuts quotes to whole sentences, without the `secrets` that were not asked for.
6. `packing` fits them into a token budget, and `rendering` formats them as dated quotes.

On the write path, `index` stores the `passages` of each message with the `tokenizer`'s terms.
"""
