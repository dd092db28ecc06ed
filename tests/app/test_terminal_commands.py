from tests.support.scripted_ollama import ScriptedResponse


def test_retry_and_undo_change_the_last_turn(settings, ollama, cli, sql):
    ollama.script("Paris.", ScriptedResponse(status=500), "Rome.", "Roma.", "Madrid.")
    lines = ["/undo", "France?", "Italy?", "/retry", "/retry", "Spain?", "/undo"]
    result = cli("chat", "-c", "quiz", stdin="\n".join(lines), ok=False)

    assert "Send a message first" in result.stderr and "Undone: Spain?" in result.stderr
    live_texts = sql("SELECT content FROM messages WHERE live ORDER BY id")
    assert [text for (text,) in live_texts] == ["France?", "Paris.", "Italy?", "Roma."]

    sql("UPDATE conversations SET title = 'Capitals'")
    assert "Capitals" in cli("conversations").stdout


def test_facts_and_agent_list_and_switch(settings, ollama, cli):
    cli("facts", "add", "I live in Leeds")
    result = cli("chat", stdin="/facts\n/agent\n/agent nobody\n/agent fitcoach\nHello", ok=False)

    assert "Leeds" in result.stdout and "* assistant\n  fitcoach" in result.stdout
    assert "no agent named nobody" in result.stderr and "FitCoach" in ollama.prompt()


def test_undo_discards_a_refused_attachment(settings, cli, tmp_path):
    (tmp_path / "photo.gif").write_bytes(b"GIF89a")
    lines = "What is this?\n/undo\nHello"
    result = cli("chat", "--attach", tmp_path / "photo.gif", stdin=lines, ok=False)

    assert result.stderr.count("can't read images") == 1 and "Noted." in result.stdout
