"""Whom the server answers, and what it leaves alone."""

import io
import socket
import subprocess
import sys
import threading
import urllib.request

import pytest

from pcquery.errors import DatabaseError, InputError
from pcquery.notices import progress
from pcquery.service.drafting import Progress
from pcquery.web.pages import TABS
from pcquery.web.server import Server
from tests.web.visitor import HOSTILE, LIKED, Visitor


def addresses(visitor, method):
    """Yield an address for each route that takes a method."""
    values = {"draft": visitor.draft.rpartition("/")[2], "tab": "rows", "name": "rows.csv"}
    for rule in visitor.server.app.url_map.iter_rules():
        if method in rule.methods and rule.endpoint != "static":
            yield rule.build({name: values[name] for name in rule.arguments})[1]


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_each_route_needs_the_token_and_its_own_host_and_origin(visitor, method):
    wrong = [
        {"query": {"token": ""}},
        {"query": {"token": "é"}},
        {"headers": {"Host": f"example.org:{visitor.server.port}"}},
        {"headers": {"Origin": "http://127.0.0.1:1"}},
        {"headers": {"Origin": "null"}},
    ]
    for address in addresses(visitor, method):
        for options in wrong:
            response = visitor.send(method, address, **options)
            assert response.status_code == 403, (address, options)
            assert visitor.server.token not in response.text


def test_the_address_that_a_browser_is_started_with_works_once(visitor):
    query = {"token": visitor.server.launch_address.partition("=")[2]}
    assert visitor.send("GET", "/", query).location == visitor.server.address
    assert visitor.send("GET", "/", query).status_code == 403


def test_a_get_changes_nothing(visitor, music, tmp_path):
    visitor.paste()
    files = [music, *tmp_path.glob("drafts/*/*.json")]
    before = [file.read_bytes() for file in files]
    for address in addresses(visitor, "GET"):
        with visitor.send("GET", address) as response:
            assert response.status_code == (400 if address == "/check" else 200), (address, response.text)
    assert {visitor.send("GET", address).status_code for address in addresses(visitor, "POST")} <= {200, 405}
    assert [file.read_bytes() for file in files] == before


def test_no_path_that_a_request_names_is_read(visitor, saved):
    private = saved("id\n5\n6\n", "private.csv")
    assert "no such table" in visitor.refused("/drafts", table=str(private))
    assert "no view" in visitor.refused("/drafts", view=str(private))
    visitor.send("POST", "list", data={"text": str(private)})
    visitor.post("list", file=(io.BytesIO(b"id\n7\n"), str(private)))
    assert visitor.rows("ticked") == ["[7]"]
    assert visitor.send("GET", "downloads/private.csv").status_code == 404


def test_a_list_past_the_limit_is_refused(visitor):
    visitor.server.app.config["MAX_CONTENT_LENGTH"] = 100
    assert "The list is larger than" in visitor.send("POST", "list", data={"text": "1\n" * 100}).text


def test_cells_are_only_text(visitor):
    visitor.paste([1, *LIKED, HOSTILE + "?"])
    visitor.say("remove", 1)
    pages = [visitor.post("learn"), visitor.post("try", kind="never", column="style", value=HOSTILE)]
    pages += [
        visitor.get(f"parts/{part}", q="img").text for part in ("search", "ticked", "history", "adjust")
    ]
    assert "&lt;img" in pages[2]
    assert not [page for page in pages if "<img" in page or "<script" in page]
    assert all("script-src 'self'" in visitor.get(tab).headers["Content-Security-Policy"] for tab in TABS)


def test_another_process_can_write_to_the_file_while_the_page_is_idle(visitor, music):
    visitor.paste()
    update = "UPDATE songs SET title = 'Zebra' WHERE id = 9"
    code = f"import duckdb; duckdb.connect({str(music)!r}).sql({update!r})"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert visitor.rows("search", q="zebra") == ["[9]"]


def test_long_work_shows_its_stage_and_can_be_cancelled(visitor, monkeypatch):
    visitor.post("list", text="\n".join(map(str, LIKED)))
    stages, settle = [], Progress.settle

    def interrupted(self):
        def watch():
            stages.append(visitor.get("/work/mine").json)
            visitor.post("/work/mine/cancel")

        progress("Thinking")
        (thread := threading.Thread(target=watch)).start()
        thread.join()
        return settle(self)

    with monkeypatch.context() as patch:
        patch.setattr(Progress, "settle", interrupted)
        response = visitor.send("POST", "learn", headers={"X-Work": "mine"})
    assert (stages, response.status_code) == (["Thinking"], 409)
    assert "No rule yet" in visitor.read("rule")
    assert "tempo <" in visitor.learn()


def test_the_command_prints_an_address_on_this_machine(serve, music):
    command = [sys.executable, "-m", "pcquery", "ui", str(music), "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = process.stdout.readline().split()[1]
            assert address.startswith("http://127.0.0.1:")
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as response:
                assert b"music.duckdb" in response.read()
        finally:
            process.terminate()


def test_a_taken_port_and_a_missing_database_are_refused(serve, music, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="choose another"):
        Server(str(music), taken.getsockname()[1])
    with pytest.raises(DatabaseError, match="no database"):
        Visitor(serve(tmp_path / "nothing.duckdb"))
    assert not (tmp_path / "nothing.duckdb").exists()
