import re

import pytest


@pytest.mark.parametrize("path", ["/", "/docs"])
def test_a_page_loads_only_its_own_files_under_a_strict_policy(server, path):
    client = server.client()
    page = client.get(path, follow_redirects=True).raise_for_status()
    policy = page.headers["content-security-policy"]

    assert "default-src 'none'" in policy and "script-src 'self';" in policy
    assert "http" not in policy and "*" not in policy
    links = re.findall(r'(?:src|href)="(?!#|data:)([^"]+)"', page.text)
    assert links
    for link in links:
        url = page.url.join(link)
        assert url.netloc == page.url.netloc
        client.get(url, follow_redirects=True).raise_for_status()


def test_nothing_outside_the_page_directory_is_served(server):
    client = server.client()
    for path in ("/%2e%2e/__init__.py", "/docs/%2e%2e/app.py", "/%00", "/api/nothing"):
        assert client.get(path).status_code == 404
    assert client.post("/api/nothing").status_code == 404
