"""Rejection of requests that do not come from the app's own page."""

import re
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Any port is accepted, because an SSH tunnel may change it.
_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
_RESPONSE_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class AccessControl:
    """ASGI middleware that requires a loopback host, the page's own origin and the token.

    The token is the first segment of the path. A cookie would also be sent to every other server
    on this machine, because cookies are not separated by port.

    Args:
        launch_token: Redirects to the token, once. It goes on the browser's command line, which
            other users of the machine can read.
    """

    def __init__(self, app: ASGIApp, token: str, launch_token: str) -> None:
        self._app, self._token = app, token
        self._launch_token: str | None = launch_token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_RESPONSE_HEADERS)
            await send(message)

        await (self._intercept(scope) or self._app)(scope, receive, send_with_headers)

    def _intercept(self, scope: Scope) -> Response | None:
        """Return the response to a request that must not reach the app."""
        headers = Headers(scope=scope)
        if not _LOOPBACK_HOST.fullmatch(host := headers.get("host", "")):
            return PlainTextResponse("The host must be 127.0.0.1 or localhost.", 403)
        is_link = scope["method"] == "GET" and headers.get("sec-fetch-dest") == "document"
        is_same_origin = headers.get("sec-fetch-site", "none") in ("none", "same-origin")
        if headers.get("origin") not in (None, f"http://{host}") or not (is_same_origin or is_link):
            return PlainTextResponse("Requests from another origin are not allowed.", 403)
        provided = scope["path"].removeprefix("/").partition("/")[0].encode(errors="replace")
        if secrets.compare_digest(provided, self._token.encode()):
            return None
        if self._launch_token and secrets.compare_digest(provided, self._launch_token.encode()):
            self._launch_token = None
            return RedirectResponse(f"/{self._token}/")
        return PlainTextResponse("Open the complete URL that mmgdv review printed.", 403)
