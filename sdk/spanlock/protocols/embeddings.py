"""Embeddings, which every provider takes as texts and gives as vectors."""

from collections.abc import Mapping

from spanlock.protocols.fields import Fields, Volatile
from spanlock.protocols.protocol import ParsedRequest, ParsedResponse, Protocol
from spanlock.run.canonical import Json
from spanlock.run.lookup import dig, listed

_INPUTS = (
    "input", "inputs", "texts", "inputText", "prompt", "content", "requests", "instances",
    "singleEmbeddingParams", "inputImage", "images",
)  # fmt: skip


class Embeddings(Protocol):
    name = "embeddings"
    title = "Embeddings"
    routes = (
        r"/(?:embeddings|(?:api|v[12])/embed)$",
        r"/models/(?P<model>[^/:]+):(?:embedContent|batchEmbedContents)$",
        r"/models/(?P<model>[^/:]*embed[^/:]*):predict$",
        r"/model/(?P<model>.*embed.*)/invoke$",
    )
    embeds = True
    in_request = Volatile("user keep_alive")
    # A provider's vectors differ in their last digits from one call to the next.
    in_response = Volatile(
        "id object usage usageMetadata meta metadata texts *_duration *_count *TokenCount "
        "embedding* data.embedding data.object predictions"
    )

    def recognises(self, body: Mapping[str, Json], model: str) -> bool:
        return bool(model or body.get("model")) and any(key in body for key in _INPUTS)

    def read_request(self, body: Fields) -> ParsedRequest:
        return ParsedRequest(body.take_text("model"), listed(body.take(*_INPUTS)), [], body)

    def read_response(self, body: Fields, request: Mapping[str, Json]) -> ParsedResponse:
        return ParsedResponse([], body, input_tokens=dig(body, "usage", "prompt_tokens"))
