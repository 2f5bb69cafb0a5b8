"""Serve the page on this machine alone, to whoever has the token in its address."""

import logging
import secrets
import threading
from contextlib import ExitStack
from functools import partial
from importlib.resources import files
from typing import Any

import waitress
from flask import Flask, Response, g, redirect, request
from jinja2 import ChoiceLoader, PackageLoader, StrictUndefined
from waitress import wasyncore
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge
from werkzeug.wrappers import Response as AnyResponse

from pcquery.errors import InputError, PCQueryError
from pcquery.export.templating import FILTERS
from pcquery.learning.request import GivenExamples
from pcquery.limits import MAX_LIST_BYTES
from pcquery.notices import listening, option, without_passwords
from pcquery.rules.text import counted
from pcquery.rules.wording import describe
from pcquery.service import learning
from pcquery.service.requests import LearnRequest
from pcquery.web import changes, pages
from pcquery.web.context import Shared
from pcquery.web.site import Site
from pcquery.web.work import Cancelled, working

_HOST = "127.0.0.1"
_THREADS = 12  # A browser keeps up to six requests open for each tab's address.
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Server:
    """The token is in each address and in no cookie, since a browser sends cookies to every local port."""

    def __init__(self, target: str, port: int = 0) -> None:
        self.token, self._launch_token = secrets.token_urlsafe(24), secrets.token_urlsafe(24)
        self.shared = Shared(Site(target))
        self.app = self._app()
        self._sockets: dict[int, Any] = {}
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        try:
            self._server = waitress.create_server(
                self.app, self._sockets, host=_HOST, port=port, threads=_THREADS
            )
        except OSError as error:
            raise InputError(
                f"Port {port} cannot be used ({error.strerror}); choose another with {option('port')}."
            ) from None
        self.port = int(self._server.effective_port)
        self.address = f"http://{_HOST}:{self.port}/?token={self.token}"
        # Other users can read a browser's command line, so the token there opens the page only once.
        self.launch_address = f"http://{_HOST}:{self.port}/?token={self._launch_token}"

    def run(self) -> None:
        threading.Thread(target=_warm_up, daemon=True).start()
        self._server.run()

    def close(self) -> None:
        """Make `run` return, from another thread."""
        self._server.task_dispatcher.shutdown()
        self._server.trigger.pull_trigger(partial(wasyncore.close_all, self._sockets))

    def _app(self) -> Flask:
        app = Flask(__package__, static_url_path=f"/{self.token}")
        app.config |= {"MAX_CONTENT_LENGTH": MAX_LIST_BYTES, "MAX_FORM_MEMORY_SIZE": MAX_LIST_BYTES}
        app.extensions["pcquery"] = self.shared
        app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
        app.jinja_env.loader = ChoiceLoader([PackageLoader("pcquery.web"), PackageLoader("pcquery.export")])
        app.jinja_env.undefined = StrictUndefined
        app.jinja_env.filters |= FILTERS | {"counted": counted, "describe": describe}
        app.register_blueprint(pages.routes)
        app.register_blueprint(changes.routes)
        app.add_url_rule("/report.css", "report_style", _report_style)
        app.before_request(self._refusal)
        app.before_request(self._begin_work)
        app.teardown_request(lambda error: g.pop("stack", ExitStack()).close())
        app.url_defaults(lambda endpoint, values: values.setdefault("token", self.token))
        app.after_request(_with_headers)
        app.register_error_handler(Exception, _as_sentence)
        return app

    def _refusal(self) -> AnyResponse | None:
        hosts = [f"{name}:{self.port}" for name in (_HOST, "localhost")]
        origin, token = request.headers.get("Origin"), request.args.get("token", "").encode()
        if request.headers.get("Host") not in hosts or origin not in (None, f"http://{request.host}"):
            return _sentence(
                "This page answers only to its own address; open the one that pcquery ui printed.", 403
            )
        # One script imports another without the query, so the token is in the path of these files.
        if request.endpoint == "static":
            return None
        if secrets.compare_digest(token, self._launch_token.encode()):
            self._launch_token = secrets.token_urlsafe(24)
            return redirect(self.address)
        if not secrets.compare_digest(token, self.token.encode()):
            return _sentence("This address lacks today's token; open the one that pcquery ui printed.", 403)
        return None

    def _begin_work(self) -> None:
        g.stack = ExitStack()
        g.work = g.stack.enter_context(
            working(self.shared.running, request.headers.get("X-Work") or secrets.token_hex(8))
        )


def _report_style() -> Response:
    return Response(
        files("pcquery.export").joinpath("templates/report.css").read_bytes(), mimetype="text/css"
    )


def _with_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    return response


def _sentence(text: str, status: int) -> Response:
    return Response(without_passwords(text), status, mimetype="text/plain")


def _as_sentence(error: Exception) -> Response:
    if isinstance(error, Cancelled) or ("work" in g and g.work.is_cancelled):
        return _sentence("Cancelled. Your ticks and answers are kept.", 409)
    if isinstance(error, PCQueryError):
        return _sentence(str(error), 400)
    if isinstance(error, RequestEntityTooLarge):
        return _sentence(
            f"The list is larger than {MAX_LIST_BYTES >> 20} MiB; give just its column of keys.", 413
        )
    if isinstance(error, HTTPException):
        return _sentence(f"{error.name}; reload the page.", error.code or 400)
    logging.getLogger("pcquery").error("A request failed.", exc_info=error)
    return _sentence("Something went wrong in pcquery itself; its terminal has the details.", 500)


def _warm_up() -> None:
    """Load the kernels, or compile them, while the person is still looking for their first example."""
    table = {"id": list(range(300)), "size": [row * 7 % 100 for row in range(300)], "kind": list("abc") * 100}
    examples = GivenExamples(positives=[row for row in range(0, 150, 3) if row * 7 % 100 < 50], key=("id",))
    with listening(on_progress=lambda stage: None):
        learning.learn(None, LearnRequest(table=table, examples=examples))
