"""Anthropic's Messages as Bedrock and Vertex serve it. Both take the model out of the body and put it in the path."""

from collections.abc import Sequence

from askonce.providers import streams
from askonce.providers.anthropic import Messages
from askonce.providers.base import Event, Folded, Json, ParsedRequest
from askonce.providers.parsing import omit
from askonce.providers.sse import event_of, payload_of
from askonce.rules.request import ParsedReply

_METRICS, _GUARDRAIL = "amazon-bedrock-invocationMetrics", "amazon-bedrock-guardrailAction"


class VertexMessages(Messages):
    """Messages on Vertex. `count-tokens` stands in a model's place, and is none."""

    path = ":rawPredict"
    pattern = r"/publishers/anthropic/models/(?P<model>(?!count-tokens:)[^/:]+):(?:r|(?P<stream>streamR))awPredict"


class BedrockMessages(Messages):
    """Messages through Bedrock's InvokeModel. The model may be an ARN, which has slashes."""

    path = "/invoke"
    pattern = r"/model/(?P<model>.+)/invoke(?P<stream>-with-response-stream)?"
    stream_type = streams.AWS_EVENTS

    def parse_reply(self, reply: Json, request: ParsedRequest) -> ParsedReply:
        parsed = super().parse_reply(reply, request)
        if reply.get(_GUARDRAIL) != "INTERVENED":  # such a reply ends as any other, with the guardrail's own text
            return parsed
        return parsed._replace(choices=[choice._replace(ending="refused") for choice in parsed.choices])

    def fold(self, events: Sequence[Event]) -> Folded:
        """Bedrock adds its own members to the events: timings to the last, and a guardrail's verdict to any."""
        payloads = list(map(payload_of, events))
        reply, faithful = super().fold([event_of(omit(each, _METRICS, _GUARDRAIL)) for each in payloads])
        verdicts = [each[_GUARDRAIL] for each in payloads if _GUARDRAIL in each]
        if verdicts:
            reply[_GUARDRAIL] = "INTERVENED" if "INTERVENED" in verdicts else verdicts[-1]
        return Folded(reply, faithful)
