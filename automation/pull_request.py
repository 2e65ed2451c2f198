"""Propose new results as one pull request. It goes through the API, so git holds no token."""

from automation.github import LARGEST_BODY, GitHub, Refused, variable
from automation.outbox import Outbox
from torchmatrix.display import markdown
from torchmatrix.errors import CannotMeasure

BRANCH = "scheduled-results"
_SIGNATURE = "Measured by the scheduled job."
_FILES_IN_A_REQUEST = 10
_LARGEST_INLINE = 2 * 10**6


def pull_request_step(outbox: Outbox, github: GitHub) -> int:
    owner = github.repository.partition("/")[0]
    existing = next(github.each("pulls", head=f"{owner}:{BRANCH}", state="open"), None)
    branch = github.get_or_none(f"git/ref/heads/{BRANCH}")
    if existing and branch:
        last_commit = github.call("GET", f"git/commits/{branch['object']['sha']}")
        if _SIGNATURE not in last_commit["message"]:
            print(f"Someone has added to pull request {existing['number']}, so it is left alone.")
            return 0
    commit = _commit(outbox, github)
    if branch:
        github.call("PATCH", f"git/refs/heads/{BRANCH}", sha=commit, force=True)
    else:
        github.call("POST", "git/refs", ref=f"refs/heads/{BRANCH}", sha=commit)
    body = markdown.cut(outbox.pull_request_body, LARGEST_BODY)
    text = {"title": outbox.pull_request_title, "body": body}
    if existing:
        github.call("PATCH", f"pulls/{existing['number']}", **text)
        print(f"Updated pull request {existing['number']}.")
        return 0
    try:
        opened = github.call("POST", "pulls", head=BRANCH, base=variable("GITHUB_REF_NAME"), **text)
    except Refused as error:
        raise CannotMeasure(
            f"{error}. The results are on the branch {BRANCH}. Under Settings, Actions, General, "
            "allow GitHub Actions to create pull requests"
        ) from None
    print(f"Opened pull request {opened['number']}.")
    return 0


def _commit(outbox: Outbox, github: GitHub) -> str:
    parent = variable("GITHUB_SHA")
    tree = github.call("GET", f"git/commits/{parent}")["tree"]["sha"]
    entries = [
        {"path": f"reports/{name}", "mode": "100644", "type": "blob", **_blob(content, github)}
        for name, content in outbox.files.items()
    ]
    for start in range(0, len(entries), _FILES_IN_A_REQUEST):
        batch = entries[start : start + _FILES_IN_A_REQUEST]
        tree = github.call("POST", "git/trees", base_tree=tree, tree=batch)["sha"]
    message = f"{outbox.pull_request_title}\n\n{_SIGNATURE}"
    return str(
        github.call("POST", "git/commits", message=message, tree=tree, parents=[parent])["sha"]
    )


def _blob(content: str, github: GitHub) -> dict[str, str]:
    """A large file, such as the table of APIs, goes in a request of its own."""
    if len(content) <= _LARGEST_INLINE:
        return {"content": content}
    return {"sha": github.call("POST", "git/blobs", content=content, encoding="utf-8")["sha"]}
