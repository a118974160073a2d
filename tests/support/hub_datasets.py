"""The loopback Hub, serving data sets. A branch is a repository of its own, named `owner/name@branch`."""

import re
from contextlib import contextmanager
from urllib.parse import parse_qs

from tests.support.hub_server import REPO, Handler, Refusal, local_hub, object_id

_REVISION = r"(?P<revision>refs/convert/parquet|\w+)"


class DataHandler(Handler):
    routes = (
        ("GET", rf"/api/datasets/{REPO}/tree/{_REVISION}(?P<folder>/.*)?", "listing"),
        ("POST", rf"/api/datasets/{REPO}/paths-info/{_REVISION}", "paths"),
        ("GET", rf"/api/datasets/{REPO}(?:/revision/{_REVISION})?", "about"),
        ("GET HEAD", rf"/datasets/{REPO}/resolve/{_REVISION}/(?P<name>.+)", "content"),
    )

    def branch(self, repo_id, revision):
        named = (
            name for name, held in self.server.repositories.items() if revision in (held.sha, name.partition("@")[2])
        )
        return next(named, repo_id)

    def entries(self, repo_id, revision):
        files = self.repository(self.branch(repo_id, revision)).files
        folders = {name[: slash.start()] for name in files for slash in re.finditer("/", name)}
        return [{"type": "directory", "path": name, "oid": "0"} for name in sorted(folders)] + [
            {"type": "file", "path": name, "size": len(data), "oid": object_id(name, data)}
            for name, data in files.items()
        ]

    def listing(self, repo_id, revision, folder):
        start, deep = f"{folder}/".lstrip("/") if folder else "", "recursive=true" in self.path.lower()
        below = [each for each in self.entries(repo_id, revision) if each["path"].startswith(start)]
        if not below:
            raise Refusal(404, "Entry not found", X_Error_Code="EntryNotFound")
        return [each for each in below if deep or "/" not in each["path"].removeprefix(start)]

    def paths(self, repo_id, revision):
        return [
            each for each in self.entries(repo_id, revision) if each["path"] in parse_qs(self.body.decode())["paths"]
        ]

    def about(self, repo_id, revision):
        return self.info(self.branch(repo_id, revision)) | {"id": repo_id}

    def content(self, repo_id, revision, name):
        data = self.download(self.branch(repo_id, revision), name)
        part = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        return data[int(part[1]) : int(part[2]) + 1] if part else data


@contextmanager
def local_data_hub(monkeypatch, home):
    from datasets import config

    with local_hub(monkeypatch, home) as server:
        server.RequestHandlerClass = DataHandler
        monkeypatch.setattr(config, "HF_ENDPOINT", server.url)
        monkeypatch.setattr(config, "HF_DATASETS_CACHE", home / "datasets")
        monkeypatch.setattr(config, "USE_PARQUET_EXPORT", False)  # it asks a service of its own
        yield server
