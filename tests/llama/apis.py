"""One question through each API's official SDK, streamed or not."""

from typing import NamedTuple

import anthropic
import openai

MODEL = "smol"
SYSTEM = "Answer with one short sentence."
# Room for a short answer to end by itself: one that is cut off is matched exactly only.
MAX_TOKENS = 64


class Answer(NamedTuple):
    message: dict  # as the SDK assembled it
    text: str
    cut: bool
    headers: dict


def connect(api, address):
    if api == "messages":
        return anthropic.Anthropic(base_url=address, api_key="none", max_retries=0, timeout=120)
    return openai.OpenAI(base_url=f"{address}/v1", api_key="none", max_retries=0, timeout=120)


def chat(client, question, stream, limit, headers):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]
    request = {"model": MODEL, "messages": messages, "max_tokens": limit, "temperature": 0, "extra_headers": headers}
    if stream:
        with client.chat.completions.stream(**request, stream_options={"include_usage": True}) as events:
            for _ in events:
                pass
            # get_final_completion() raises for an answer that was cut off.
            reply, response = events.current_completion_snapshot, events._response
    else:
        response = client.chat.completions.with_raw_response.create(**request)
        reply = response.parse()
    choice = reply.choices[0]
    return Answer(_plain(reply), choice.message.content, choice.finish_reason == "length", response.headers)


def responses(client, question, stream, limit, headers):
    request = {"model": MODEL, "instructions": SYSTEM, "input": question, "max_output_tokens": limit, "temperature": 0}
    if stream:
        # llama.cpp's events lack the indexes that responses.stream() needs, with or without a cache between.
        with client.responses.create(**request, stream=True, extra_headers=headers) as events:
            seen = list(events)
            reply, response = seen[-1].response, events.response
        assert "".join(event.delta for event in seen if event.type == "response.output_text.delta") == reply.output_text
    else:
        response = client.responses.with_raw_response.create(**request, extra_headers=headers)
        reply = response.parse()
    return Answer(_plain(reply), reply.output_text, reply.usage.output_tokens >= limit, response.headers)


def messages(client, question, stream, limit, headers):
    request = {
        "model": MODEL,
        "system": SYSTEM,
        "messages": [{"role": "user", "content": question}],
        "max_tokens": limit,
        "extra_body": {"temperature": 0},
        "extra_headers": headers,
    }
    if stream:
        with client.messages.stream(**request) as events:
            reply, response = events.get_final_message(), events.response
    else:
        response = client.messages.with_raw_response.create(**request)
        reply = response.parse()
    return Answer(_plain(reply), reply.content[0].text, reply.stop_reason == "max_tokens", response.headers)


def _plain(reply):
    return reply.model_dump(exclude_none=True, warnings=False)


APIS = {"chat": chat, "responses": responses, "messages": messages}
