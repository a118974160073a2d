"""Read requests, and define the errors and limits. They are text-embeddings-inference's (TEI's) where it has them.

No message here quotes a request's text, because clients log errors.
"""

from codecs import BOM_UTF8
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import from_json

Body = dict[str, Any]

MOST_INPUTS = 2048  # in one request, as in OpenAI's API

_ERROR_TYPES = {401: "Unauthorized", 403: "Unauthorized", 424: "Backend", 429: "Overloaded"}


class Refusal(Exception):
    """A request that gets an error status. The message names the cause and the remedy."""

    def __init__(self, status: int, message: str, error_type: str | None = None) -> None:
        super().__init__(message)
        self.status, self.message = status, message
        self.error_type = error_type or _ERROR_TYPES.get(status, "Validation")

    def body(self, path: str) -> Body:
        """Return the error as the clients of this path expect it."""
        if path.endswith("/embeddings"):
            error = {"message": self.message, "code": self.status, "type": self.error_type}
            return error | {"error": error}  # TEI has these keys at the top, and OpenAI under `error`
        return {"error": self.message, "error_type": self.error_type}


class Options(BaseModel):
    """A request's options. Each one that a client may send is declared, with only the values that are honoured."""

    model_config = ConfigDict(extra="ignore", strict=True)


OptionsT = TypeVar("OptionsT", bound=Options)


def parse_body(content: bytes | bytearray) -> Body:
    try:
        body = from_json(content.removeprefix(BOM_UTF8), allow_inf_nan=False, cache_strings="keys")
    except ValueError as error:
        raise Refusal(400, f'The body is not JSON in UTF-8 ({error}). Send {{"inputs": "your text"}}.') from None
    if not isinstance(body, dict):
        raise Refusal(422, 'The body should be a JSON object, such as {"inputs": "your text"}.')
    return body


def read_options(kind: type[OptionsT], body: Body) -> OptionsT:
    """Return the options, which TEI takes beside `inputs` and `InferenceClient` puts under `parameters`."""
    parameters = body.get("parameters") or {}
    if not isinstance(parameters, dict):
        raise Refusal(422, "`parameters` should be a JSON object.")
    try:
        return kind.model_validate({name: value for name, value in (body | parameters).items() if value is not None})
    except ValidationError as error:
        first = error.errors()[0]
        name = first["loc"][0]
        if first["type"] == "none_required":
            raise Refusal(422, f"This server does not take `{name}`. Leave it out.") from None
        raise Refusal(422, f"This server cannot take that `{name}`. {first['msg']}.") from None


def read_inputs(body: Body, name: str = "inputs") -> Any:
    """Return the request's one input, or its list of them."""
    inputs = body.get(name)
    if inputs is None:
        raise Refusal(422, f'The request has no `{name}`. Send {{"{name}": "your text"}}.')
    if isinstance(inputs, list):
        if not inputs:
            raise Refusal(400, f"`{name}` is empty. Send at least one text.", "Empty")
        if len(inputs) > MOST_INPUTS:
            raise Refusal(413, f"The request has {len(inputs):,} inputs. Send at most {MOST_INPUTS:,} at a time.")
    return inputs
