"""The HTTP server, which listens on the loopback interface in a background thread."""

import secrets
import socket
import threading
from typing import Self

import uvicorn

from mmgdv.errors import ConfigError
from mmgdv.review_app.access_control import AccessControl
from mmgdv.review_app.routes import create_app
from mmgdv.review_app.session import ReviewSession

_HOST = "127.0.0.1"
_SHUTDOWN_TIMEOUT_S = 5


class ReviewServer:
    """A running review app. As a context manager, it stops on exit.

    Attributes:
        url: The address of the app, including its secret token.
        launch_url: An address that redirects to ``url``, once.
    """

    def __init__(self, session: ReviewSession, port: int) -> None:
        try:
            listener = socket.create_server((_HOST, port))
        except (OSError, OverflowError) as error:
            raise ConfigError(
                f"Cannot listen on --port {port}: {error}. Omit the option to use a free port."
            ) from error
        # Connections inherit this option. Without it, each response can be delayed by 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        token, launch_token = secrets.token_urlsafe(24), secrets.token_urlsafe(24)
        origin = f"http://{_HOST}:{listener.getsockname()[1]}"
        self.url, self.launch_url = f"{origin}/{token}/", f"{origin}/{launch_token}/"
        config = uvicorn.Config(
            AccessControl(create_app(session, token), token, launch_token),
            lifespan="off",
            ws="none",
            proxy_headers=False,
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_S,
        )
        self._session, self._server = session, uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def wait(self) -> None:
        """Block until the server stops, or until ``KeyboardInterrupt``."""
        while self._thread.is_alive():
            self._thread.join(0.5)  # On Windows, a join without a timeout ignores Ctrl+C.

    def stop(self) -> None:
        """Finish the pending requests, and release the port and the rasters."""
        if not self._server.should_exit:
            self._server.should_exit = True
            self._thread.join()
            self._session.imagery.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
