"""What sets model services and their SDKs apart, whichever protocol they speak."""

import re
from collections.abc import Collection, Iterable, Mapping
from urllib.parse import urlsplit

from spanlock.run.canonical import Json

_HOSTS = re.compile(
    r"api\.(?:openai|anthropic|groq|cohere|deepseek)\.com|api\.(?:mistral|cohere|x|cerebras)\.ai"
    r"|openrouter\.ai|.*\.openai\.azure\.com|(?:generativelanguage|.*aiplatform)\.googleapis\.com"
    r"|bedrock[\w-]*\.[\w-]+\.(?:amazonaws\.com|api\.aws)"
)
# By the header that gives an SDK away: the variable from which it takes its key.
_SDKS = (
    ("user-agent", r"AzureOpenAI", "AZURE_OPENAI_API_KEY"),
    ("user-agent", r"OpenAI/|^Agents/", "OPENAI_API_KEY"),
    ("user-agent", r"Groq/", "GROQ_API_KEY"),
    ("user-agent", r"Cerebras/", "CEREBRAS_API_KEY"),
    ("user-agent", r"Together/", "TOGETHER_API_KEY"),
    ("user-agent", r"mistral-client", "MISTRAL_API_KEY"),
    ("user-agent", r"^ollama-", ""),
    ("x-fern-sdk-name", r"cohere", "CO_API_KEY"),
    ("anthropic-version", r".", "ANTHROPIC_API_KEY"),
    ("x-goog-api-client", r"genai", "GEMINI_API_KEY"),
    ("authorization", r"Credential=\S*/bedrock[\w-]*/aws4_request", ""),
)
_SDK_MARKS = [(name, re.compile(mark), key) for name, mark, key in _SDKS]
_GENERATED_SDK = re.compile(r"\w+/(?:Python|JS) ")
# Whether these are sent depends on what ran before, and not on the agent.
_NOT_THE_AGENTS = re.compile(r"/traces/ingest$|/v1/(?:traces|logs|metrics)$|/(?:oauth2?/)?token$")
_SOCKET_ROUTES = re.compile(r"/realtime\b|/responses$|BidiGenerate")
_GOOGLE_STATUSES = {
    401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL", 503: "UNAVAILABLE", 504: "DEADLINE_EXCEEDED",
}  # fmt: skip
COMPARED_HEADERS = (
    "anthropic-beta",
    "anthropic-version",
    "openai-beta",
    "x-amzn-bedrock-guardrailidentifier",
    "x-amzn-bedrock-guardrailversion",
    "x-goog-upload-command",
)
KEY_VARIABLE = re.compile(r"(?:[A-Z0-9]+_)*(?:API)?(?:KEY|TOKEN|SECRET|PASSWORD)(?:_[A-Z0-9]+)*")

USUAL_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY")
GRPC_SERVICES = re.compile(
    r"/(?:google\.ai\.generativelanguage|google\.cloud\.aiplatform\.\w+\.Prediction|xai_api)"
)


def is_to_a_provider(url: str, headers: Mapping[str, str]) -> bool:
    address = urlsplit(url)
    if _NOT_THE_AGENTS.search(address.path):
        return False
    return is_from_an_sdk(headers) or bool(_HOSTS.fullmatch(address.hostname or ""))


def is_from_an_sdk(headers: Mapping[str, str]) -> bool:
    """Frameworks put their own name in the user agent. Other vendors use the same generator."""
    if key_variable(headers) is not None:
        return True
    return "x-stainless-lang" in headers and not _GENERATED_SDK.match(headers.get("user-agent", ""))


def is_a_providers_socket(url: str, headers: Mapping[str, str]) -> bool:
    return is_to_a_provider(url, headers) or bool(_SOCKET_ROUTES.search(urlsplit(url).path))


def key_variable(headers: Mapping[str, str]) -> str | None:
    """None for a client that is no known SDK, and empty for one that needs no key."""
    for name, mark, key in _SDK_MARKS:
        if name in headers and mark.search(headers[name]):
            return key
    return None


def is_retry(headers: Mapping[str, str]) -> bool | None:
    """None where the client does not count its attempts."""
    if "x-stainless-retry-count" in headers:
        return headers["x-stainless-retry-count"] != "0"
    attempt = re.search(r"attempt=(\d+)", headers.get("amz-sdk-request", ""))
    return attempt[1] != "1" if attempt else None


def uncounted(headers: Mapping[str, str]) -> dict[str, str]:
    """Those of a request that was sent again without its SDK's knowledge."""
    return {name: value for name, value in headers.items() if name != "x-stainless-retry-count"}


def with_companions(keys: Iterable[str]) -> set[str]:
    """A secret that only signs a request is not in it."""
    keys = set(keys)
    return keys | ({"AWS_SECRET_ACCESS_KEY"} if "AWS_ACCESS_KEY_ID" in keys else set())


def needed_keys(recorded: Collection[str], environment: Collection[str]) -> set[str]:
    """The variables without which a client may refuse to be built. A bundle names only keys."""
    keys = {*USUAL_KEYS, *filter(KEY_VARIABLE.fullmatch, recorded)}
    if "AZURE_OPENAI_ENDPOINT" in environment:
        keys.add("AZURE_OPENAI_API_KEY")
    if "GOOGLE_API_KEY" in recorded:  # Google's SDK warns where it finds both.
        keys.remove("GEMINI_API_KEY")
    return keys


def key_prefix(variable: str) -> str:
    """What a key must start with, where its SDK looks."""
    return "hf_" if variable.startswith(("HF_", "HUGGING")) else ""


def error_type(headers: Mapping[str, str]) -> str:
    """AWS names the class of an error in a header, and not in the body."""
    return headers.get("x-amzn-errortype", "").partition(":")[0]


def error_reply(
    status: int, message: str, *, may_retry: bool
) -> tuple[list[tuple[str, str]], Json]:
    """Headers and a body that every provider's SDK reads as an error."""
    details = {
        "type": "api_error",
        "code": status,
        "status": _GOOGLE_STATUSES.get(status, "FAILED_PRECONDITION"),
        "message": message,
    }
    headers = [("retry-after-ms", "1") if may_retry else ("x-should-retry", "false")]
    if aws_type := {400: "ValidationException", 429: "ThrottlingException"}.get(status):
        headers.append(("x-amzn-errortype", aws_type))
    return headers, {"type": "error", "error": details, "message": message}
