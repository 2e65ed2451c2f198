"""A loopback server that answers the calls which the workflow makes to GitHub's API."""

import contextlib
import json
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from torchmatrix.files import short_hash

REPOSITORY = "rehearsal/torchmatrix"
TOKEN = "rehearsal"
HEAD = "0" * 40

Json = dict[str, Any]


@dataclass
class StandIn:
    has_pages: bool = True
    has_issues: bool = True
    issues: list[Json] = field(default_factory=list)
    pulls: list[Json] = field(default_factory=list)
    branches: dict[str, str] = field(default_factory=dict)
    commits: dict[str, Json] = field(default_factory=lambda: {HEAD: {"tree": {"sha": HEAD}}})
    blobs: list[str] = field(default_factory=list)
    trees: dict[str, dict[str, str]] = field(default_factory=lambda: {HEAD: {}})

    def files_on(self, branch: str) -> dict[str, str]:
        """Those that differ from the default branch."""
        return self.trees[self.commits[self.branches[branch]]["tree"]["sha"]]

    @contextlib.contextmanager
    def serving(self) -> Iterator[dict[str, str]]:
        """Yields the variables with which a runner tells a step where it is."""
        with HTTPServer(("127.0.0.1", 0), _handler_for(self)) as server:
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            try:
                yield {
                    "GITHUB_API_URL": f"http://127.0.0.1:{server.server_port}",
                    "GITHUB_REPOSITORY": REPOSITORY,
                    "GITHUB_REF_NAME": "main",
                    "GITHUB_SHA": HEAD,
                }
            finally:
                server.shutdown()

    def answer(self, method: str, path: list[str], fields: Json) -> tuple[int, object]:
        listed = {"issues": self.issues, "pulls": self.pulls}
        sha = short_hash(fields)
        match method, *path:
            case "GET", "pages" if self.has_pages:
                return 200, {"build_type": "workflow"}
            case _, "issues", *_ if not self.has_issues:
                return 410, {"message": "Issues are disabled for this repo"}
            case "GET", ("issues" | "pulls") as kind:
                return 200, _page(listed[kind], fields)
            case "POST", ("issues" | "pulls") as kind:
                number = len(self.issues) + len(self.pulls) + 1
                listed[kind].append(fields | {"number": number, "state": "open"})
                return 201, listed[kind][-1]
            case "PATCH", ("issues" | "pulls") as kind, wanted:
                (item,) = (item for item in listed[kind] if str(item["number"]) == wanted)
                item.update(fields)
                return 200, item
            case "GET", "git", "commits", commit if commit in self.commits:
                return 200, self.commits[commit]
            case "POST", "git", "blobs":
                self.blobs.append(fields["content"])
                return 201, {"sha": f"{len(self.blobs) - 1:040}"}
            case "POST", "git", "trees":
                new = {
                    entry["path"]: self.blobs[int(entry["sha"])]
                    if "sha" in entry
                    else entry["content"]
                    for entry in fields["tree"]
                }
                self.trees[sha] = self.trees[fields["base_tree"]] | new
                return 201, {"sha": sha}
            case "POST", "git", "commits":
                self.commits[sha] = fields | {"tree": {"sha": fields["tree"]}}
                return 201, {"sha": sha}
            case "GET", "git", "ref", "heads", branch if branch in self.branches:
                return 200, {"object": {"sha": self.branches[branch]}}
            case "POST", "git", "refs":
                branch = fields["ref"].removeprefix("refs/heads/")
                if branch in self.branches:
                    return 422, {"message": "Reference already exists"}
                self.branches[branch] = fields["sha"]
                return 201, {}
            case "PATCH", "git", "refs", "heads", branch if branch in self.branches:
                self.branches[branch] = fields["sha"]
                return 200, {}
        return 404, {"message": "Not Found"}


def _page(items: list[Json], query: Json) -> list[Json]:
    found = [item for item in items if query.get("state", "open") in ("all", item["state"])]
    if "labels" in query:
        found = [item for item in found if query["labels"] in item["labels"]]
    size = int(query["per_page"])
    return found[(int(query["page"]) - 1) * size :][:size]


def _handler_for(stand_in: StandIn) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            address = urlsplit(self.path)
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            fields = json.loads(sent) if sent else dict(parse_qsl(address.query))
            path = address.path.removeprefix(f"/repos/{REPOSITORY}/").split("/")
            if self.headers.get("Authorization") == f"Bearer {TOKEN}":
                status, answer = stand_in.answer(self.command, path, fields)
            else:
                status, answer = 401, {"message": "Bad credentials"}
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        do_POST = do_PATCH = do_GET

        def log_message(self, format: str, *args: object) -> None:
            pass

    return Handler
