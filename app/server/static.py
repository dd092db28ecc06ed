"""Serves the web page and the API viewer. Neither may load anything from another origin."""

from pathlib import Path

from fastapi import HTTPException, Response
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

import memorist

_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self' data:; "
    "font-src 'self'; manifest-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; style-src 'self'"
)


class _StaticFilesWithPolicy(StaticFiles):
    policy = _POLICY

    async def get_response(self, path: str, scope: Scope) -> Response:
        if scope["method"] not in ("GET", "HEAD"):
            raise HTTPException(404)
        response = await super().get_response(path, scope)
        response.headers.update(
            {
                "Content-Security-Policy": self.policy,
                "X-Content-Type-Options": "nosniff",
                "Referrer-Policy": "no-referrer",
                "Cache-Control": "no-cache",
            }
        )
        return response


class _Page(_StaticFilesWithPolicy):
    # The browser then refuses any HTML from a string, except through the one policy for replies.
    policy = f"{_POLICY}; require-trusted-types-for 'script'; trusted-types reply"


class _Viewer(_StaticFilesWithPolicy):
    policy = f"{_POLICY} 'unsafe-inline'"  # for styles only, which Swagger UI sets inline


# Links are followed because an editable install is a tree of them.
def create_page_app() -> StaticFiles:
    return _Page(directory=Path(memorist.__file__).parent / "web", html=True, follow_symlink=True)


def create_viewer_app() -> StaticFiles:
    return _Viewer(
        directory=Path(__file__).parent / "viewer",
        packages=[("fastapi_offline", "static")],
        html=True,
        follow_symlink=True,
    )
