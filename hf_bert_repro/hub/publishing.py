"""Talk to the Hub: check a token, and upload a model folder in one commit."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, get_token
from huggingface_hub.errors import HfHubHTTPError, HFValidationError
from huggingface_hub.utils import validate_repo_id

from hf_bert_repro.console import notice, warn
from hf_bert_repro.errors import BertReproError, RunFailed, UserError
from hf_bert_repro.hub.contents import is_public
from hf_bert_repro.hub.licences import check_licence

_LOG_IN = "Run `hf auth login`, or set HF_TOKEN, with a token that may write."


def check_credentials(repo_id: str) -> str:
    """Refuse a token that is missing or plainly cannot write to `repo_id`. Return the id with its owner.

    It creates nothing, so that a run that fails leaves no empty repository. The upload has the last word.
    """
    _check_name(repo_id)
    if not get_token():
        raise UserError(f"Publishing to {repo_id} needs a Hugging Face token, and there is none. {_LOG_IN}")
    with _explained(f"Could not check the token for {repo_id}"):
        account = HfApi().whoami()
    owner, _, name = repo_id.rpartition("/")
    owner = owner or account["name"]
    if not _may_write(account, owner.lower()):
        raise UserError(
            f"The token of {account['name']} may not write to the repositories of {owner}. Check the name. {_LOG_IN}"
        )
    return f"{owner}/{name}"


def check_visibility(*, private: bool, public: bool) -> None:
    if private and public:
        raise UserError(
            "--private and --public contradict each other. Give one; a new repository is private by default."
        )


def publish_folder(
    folder: Path,
    repo_id: str,
    *,
    private: bool = False,
    public: bool = False,
    dry_run: bool = False,
    license: str | None = None,
) -> dict[str, Any]:
    """Check `folder` and upload its public files. A dry run does the same checks on the folder, with no network.

    A new repository is private unless `public` is set. One that exists keeps its visibility, and `private` refuses it
    if it is public.
    """
    from hf_bert_repro.hub.staging import staged  # imports the model, which a check of credentials can do without

    _check_name(repo_id)
    check_visibility(private=private, public=public)
    check_licence(license)
    if not dry_run:
        repo_id = check_credentials(repo_id)
    with staged(folder, repo_id, license=license) as stage:
        files = {path.relative_to(stage).as_posix(): path for path in sorted(stage.rglob("*")) if path.is_file()}
        if left_out := sorted(path.name for path in folder.iterdir() if not (stage / path.name).exists()):
            notice(f"Left out of {repo_id}: {', '.join(left_out)}.")
        size = sum(path.stat().st_size for path in files.values())
        result = {"repo_id": repo_id, "files": list(files), "bytes": size}
        if dry_run:
            return {**result, "url": None, "commit": None}
        flag = " --private" if private else " --public" if public else ""
        after = f" The model in {folder} is intact; try again with `bert-repro publish {folder} {repo_id}{flag}`."
        with _explained(f"Could not publish to {repo_id}", after):
            return {**result, **_commit(files, repo_id, private=private, public=public)}


def _commit(files: dict[str, Path], repo_id: str, *, private: bool, public: bool) -> dict[str, str]:
    api = HfApi(library_name="hf_bert_repro")
    url = api.create_repo(repo_id, private=not public, exist_ok=True)
    repository = api.model_info(repo_id)
    if private and not repository.private:  # the Hub ignores `private` for a repository that exists
        raise UserError(f"{repo_id} exists and is public. Make it private in its settings, or choose another name.")
    if public and repository.private:
        warn(f"{repo_id} exists and is private, and it stays so. To make it public, change its settings on the Hub.")
    elif repository.private:
        notice(f"{repo_id} is private. To share it, make it public in its settings on the Hub.")
    elif not public:
        warn(f"{repo_id} exists and is public, so anyone can download this model. --private refuses such an upload.")
    # An earlier model's weights or vocabulary, under a name that this one does not use, could be loaded in its place.
    earlier = {file.rfilename for file in repository.siblings or () if is_public(file.rfilename)}
    stale = sorted(earlier - files.keys())
    commit = api.create_commit(
        repo_id,
        [*(CommitOperationAdd(name, path) for name, path in files.items()), *map(CommitOperationDelete, stale)],
        commit_message="Publish the model with hf_bert_repro",
    )
    return {"url": str(url), "commit": commit.oid}


def _check_name(repo_id: str) -> None:
    try:
        validate_repo_id(repo_id)
    except HFValidationError as error:
        raise UserError(f"{repo_id!r} is not a repository name such as owner/name. {error}") from None


def _may_write(account: dict[str, Any], owner: str) -> bool:
    token = account.get("auth", {}).get("accessToken", {})
    if token.get("role") == "fineGrained":  # these need not list the account's organisations, but name their scopes
        scopes = token.get("fineGrained", {}).get("scoped")
        return scopes is None or any(
            scope.get("entity", {}).get("name", owner).lower().partition("/")[0] == owner
            and any(permission.startswith("repo.") and "write" in permission for permission in scope["permissions"])
            for scope in scopes
        )
    teams = [team["name"].lower() for team in account.get("orgs", ()) if team.get("roleInOrg") != "read"]
    return token.get("role") != "read" and owner in (account["name"].lower(), *teams)


@contextmanager
def _explained(what: str, after: str = "") -> Iterator[None]:
    """Turn the client's errors into one sentence of cause and one of remedy."""
    try:
        yield
    except BertReproError:
        raise
    except Exception as error:  # the client raises from its own tree and from that of its HTTP library
        cause: BaseException = error
        while isinstance(cause, RuntimeError) and cause.__cause__:  # a large file's failure comes wrapped
            cause = cause.__cause__
        if not isinstance(cause, HfHubHTTPError):
            said = " ".join(str(cause).split()) or type(cause).__name__
            broken = isinstance(cause, OSError) or type(cause).__module__.startswith("http")
            reason = f"the connection to the Hub failed ({said}). Check the network." if broken else f"{said}"
            raise RunFailed(f"{what}: {reason.rstrip('.')}.{after}") from error
        status = cause.response.status_code
        said = f"{status} {cause.server_message or cause.response.reason_phrase}".strip()
        if status in (401, 403):
            raise UserError(f"{what}: the Hub refused the token ({said}). {_LOG_IN}{after}") from error
        if status == 429:
            wait = cause.response.headers.get("Retry-After", "")
            pause = f"{wait} seconds" if wait.isdigit() else "a few minutes"
            raise RunFailed(f"{what}: the Hub's rate limit was reached. Wait {pause}.{after}") from error
        raise RunFailed(f"{what}: the Hub answered {said}.{after}") from error
