"""Label reviews with concurrent chat-completion requests."""

import os
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from itertools import islice
from typing import Any, Literal
from urllib.parse import urlsplit

import openai
from anyio.from_thread import start_blocking_portal
from xxhash import xxh3_128_hexdigest

from annotation.llm.prompt import (
    build_instructions,
    build_output_schema,
    build_user_message,
    parse_answer,
)
from mtcom.errors import IncompleteError, UserError
from mtcom.labelling import LabelResult
from mtcom.records import Review
from mtcom.store.model_labels import Labeler, ModelLabels
from mtcom.taxonomy import Taxonomy

API_KEY_VARIABLE = "OPENAI_API_KEY"
MAX_CONCURRENCY = 256
MAX_RETRIES = 5  # of a timeout, a lost connection, or HTTP 408, 409, 429 or 5xx
TIMEOUT_SECONDS = 300
MAX_CONSECUTIVE_ERRORS = 8  # requests that failed after all retries; the server is then down
MAX_INITIAL_FAILURES = 40  # results without any valid answer; the settings are then wrong

INVALID, TRUNCATED, REFUSED = "invalid answer", "truncated answer", "refused by the model"
REJECTED, SERVER_ERROR = "request rejected", "server error"

ResponseFormat = Literal["json_schema", "json_object"]


class LanguageModelLabeler:
    """A `ReviewLabeler` that sends each review's text, and nothing else of it, to `base_url`."""

    uses_photos = False

    def __init__(
        self,
        labeler: Labeler,
        model: str,
        base_url: str,
        taxonomy: Taxonomy,
        *,
        concurrency: int,
        temperature: float,
        response_format: ResponseFormat,
        has_labels: bool,
    ):
        """`has_labels` tells that this labeler has given valid answers in an earlier call."""
        if not 1 <= concurrency <= MAX_CONCURRENCY:
            raise UserError(f"--concurrency must be 1 to {MAX_CONCURRENCY}, got {concurrency}.")
        self.labeler, self._base_url, self._concurrency = labeler, base_url, concurrency
        self._display_url = _validate_url(base_url)
        self._api_key = os.environ.get(API_KEY_VARIABLE, "").strip()
        if not (self._api_key.isascii() and self._api_key.isprintable()):
            raise UserError(f"{API_KEY_VARIABLE} has characters that no API key has. Set it again.")
        self._aspect_ids, self._has_labels = taxonomy.aspect_ids, has_labels
        self._instructions = build_instructions(taxonomy.aspects)
        schema = {"name": "labels", "strict": True, "schema": build_output_schema(self._aspect_ids)}
        self._options: dict[str, Any] = {
            "model": model,
            "temperature": temperature,
            "response_format": {"type": response_format}
            | ({"json_schema": schema} if response_format == "json_schema" else {}),
        }
        self.fingerprint = xxh3_128_hexdigest(f"{model}\n{self._instructions}".encode())
        self._last_error = ""

    def describe_job(self, text_count: int) -> str:
        key = f"the key in {API_KEY_VARIABLE}" if self._api_key else "no API key"
        return (
            f"Sending the masked text of {text_count:,} reviews to {self.labeler.model} at "
            f"{self._display_url}, with {key}."
        )

    def label_reviews(self, reviews: Iterable[Review]) -> Generator[Sequence[LabelResult]]:
        unsent = enumerate(reviews)
        requests: set[Future[LabelResult]] = set()
        result_count = consecutive_errors = 0
        client = openai.AsyncOpenAI(
            base_url=self._base_url,
            api_key=self._api_key or "unused",  # the library requires one; local servers do not
            max_retries=MAX_RETRIES,
            timeout=TIMEOUT_SECONDS,
        )
        # An exception in this block, Ctrl-C included, cancels the requests in flight.
        with start_blocking_portal() as portal, portal.wrap_async_context_manager(client):
            while True:
                for index, review in islice(unsent, self._concurrency - len(requests)):
                    requests.add(portal.start_task_soon(self._request, client, index, review.text))
                if not requests:
                    break
                finished, requests = wait(requests, return_when=FIRST_COMPLETED)
                results = [request.result() for request in finished]
                yield results
                result_count += len(results)
                for _, result in results:
                    self._has_labels |= isinstance(result, ModelLabels)
                    consecutive_errors = consecutive_errors + 1 if result == SERVER_ERROR else 0
                if consecutive_errors >= MAX_CONSECUTIVE_ERRORS:
                    raise IncompleteError(f"{self._display_url} keeps failing: {self._last_error}.")
                if result_count >= MAX_INITIAL_FAILURES:
                    self._require_valid_answer()
        if not consecutive_errors:
            self._require_valid_answer()

    def _require_valid_answer(self) -> None:
        if not self._has_labels:
            raise UserError(
                f"{self.labeler.model} at {self._display_url} gave no valid answer. The last "
                f"error: {self._last_error}. Check --llm and --base-url. Some APIs need "
                "--response-format json_object, or --temperature 1."
            )

    async def _request(self, client: openai.AsyncOpenAI, index: int, text: str) -> LabelResult:
        try:
            completion = await client.chat.completions.create(
                messages=[
                    {"role": "system", "content": self._instructions},
                    {"role": "user", "content": build_user_message(text)},
                ],
                **self._options,
            )
            choice = completion.choices[0]
            content, refusal = choice.message.content, choice.message.refusal
        except (openai.AuthenticationError, openai.PermissionDeniedError) as error:
            raise UserError(f"{self._describe_error(error)}. Check {API_KEY_VARIABLE}.") from None
        except openai.NotFoundError as error:
            raise UserError(
                f"{self._describe_error(error)}. Check --llm, and --base-url, which usually ends "
                "in /v1."
            ) from None
        except openai.APIStatusError as error:
            is_transient = error.status_code in (408, 409, 429) or error.status_code >= 500
            return index, self._fail(SERVER_ERROR if is_transient else REJECTED, error)
        except openai.APIConnectionError as error:
            return index, self._fail(SERVER_ERROR, error)
        except (AttributeError, LookupError, TypeError, ValueError):
            # The library does not validate responses, so any body can arrive here.
            return index, self._fail(INVALID, "the response is not a chat completion")
        if choice.finish_reason == "length":
            return index, self._fail(TRUNCATED, "the answer reached the server's token limit")
        if refusal or choice.finish_reason == "content_filter":
            return index, self._fail(REFUSED, refusal or "content filter")
        if (labels := parse_answer(str(content), self._aspect_ids)) is None:
            return index, self._fail(INVALID, f"{content!r} does not match the output schema")
        return index, ModelLabels(self.labeler.name, labels)

    def _fail(self, reason: str, cause: object) -> str:
        """Remember `cause` for an error message, and return `reason`."""
        self._last_error = self._redact(cause)
        return reason

    def _describe_error(self, error: openai.APIStatusError) -> str:
        return f"{self._display_url} returned HTTP {error.status_code} ({self._redact(error.body)})"

    def _redact(self, cause: object) -> str:
        """Shorten `cause` and remove the API key, which some servers echo."""
        message = str(cause).replace(self._api_key, "[key]") if self._api_key else str(cause)
        return " ".join(message.split())[:300].rstrip(".")


def _validate_url(base_url: str) -> str:
    """Return `base_url` without any credentials or query, for use in messages."""
    with suppress(ValueError):
        url = urlsplit(base_url)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
    raise UserError("--base-url must be an http or https URL, such as http://localhost:11434/v1.")
