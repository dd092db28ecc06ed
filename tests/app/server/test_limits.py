import socket

import httpx
import pytest

LINE = b'{"conversation": "c", "role": "user", "content": "%s"}\n' % (b"word " * 200)


@pytest.fixture
def server(start_server, monkeypatch):
    monkeypatch.setenv("MEMORIST_MAX_BODY_BYTES", "1000")
    monkeypatch.setenv("MEMORIST_MAX_UPLOAD_BYTES", "5000")
    monkeypatch.setenv("MEMORIST_REQUESTS_PER_MINUTE", "8")
    return start_server()


@pytest.mark.parametrize("encode_body", [b"".join, iter], ids=["whole", "chunked"])
def test_a_large_body_gets_413_and_uploads_have_a_higher_limit(alice, encode_body):
    def post_body(path, line_count):
        headers = {"Content-Type": "application/json"}
        return alice.post(path, content=encode_body([LINE] * line_count), headers=headers)

    assert post_body("/api/chat", 2).status_code == 413
    assert "5,000 bytes" in post_body("/api/import", 6).json()["detail"]
    assert alice.get("/api/conversations").json() == []
    assert post_body("/api/import", 2).status_code == 200


def test_a_refusal_does_not_wait_for_the_body(server):
    address = httpx.URL(server.url)
    for key, status in [("wrong", b"401"), (server.key("alice"), b"413")]:
        with socket.create_connection((address.host, address.port), timeout=30) as connection:
            connection.sendall(
                f"POST /api/chat HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {key}\r\n"
                "Content-Length: 9000000000\r\n\r\n".encode()
            )
            assert connection.recv(100).split()[1] == status


def test_too_many_requests_get_429_for_that_user_alone(server, alice):
    *allowed, refused = (alice.get("/api/me") for _ in range(9))

    assert {response.status_code for response in allowed} == {200}
    assert refused.status_code == 429 and 1 <= int(refused.headers["retry-after"]) <= 60
    assert server.user("bob").get("/api/me").status_code == 200


def test_a_body_that_is_not_json_gets_an_error_that_names_the_cause(alice):
    def post_body(content, content_type="application/json"):
        return alice.post("/api/chat", content=content, headers={"Content-Type": content_type})

    assert "Content-Type" in post_body('{"message": "Hi"}', "text/plain").json()["detail"]
    assert "not valid JSON" in post_body('{"message": ').json()["detail"]
    assert post_body(b"\xff\xfe\xff").status_code == 400
    assert post_body('{"message": "half an emoji \\ud83d and a \\u0000"}').status_code == 200
    assert post_body('{"message": "Hi", "\\ud83d": 1}').status_code == 422
