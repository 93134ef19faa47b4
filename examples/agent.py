"""An agent with tools that knows nothing of askonce. Its second run is replayed, though the run's id is new.

    askonce run -- python examples/agent.py   # asks the provider, and records
    askonce run -- python examples/agent.py   # asks nothing

The tools run each time. Change what one returns, and askonce replays up to that step and says what differed.
"""

import sys
import uuid

from openai import OpenAI

MODEL = "gpt-5-mini"
MAX_STEPS = 10


def read_ticket() -> str:
    """The customer's message."""
    return "I bought a kettle 20 days ago, and it leaks. Can I have my money back?"


def read_refund_policy() -> str:
    """The shop's rules for refunds."""
    return "Faulty goods are refunded within 30 days of purchase."


TOOLS = {tool.__name__: tool for tool in (read_ticket, read_refund_policy)}


def run(client: OpenAI, task: str) -> str | None:
    tools = [{"type": "function", "function": {"name": name, "description": f.__doc__}} for name, f in TOOLS.items()]
    messages = [
        {"role": "system", "content": f"You are a shop's support agent. This is run {uuid.uuid4()}."},
        {"role": "user", "content": task},
    ]
    for step in range(1, MAX_STEPS + 1):
        message = client.chat.completions.create(model=MODEL, messages=messages, tools=tools).choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message)
        for call in message.tool_calls:
            result = TOOLS[call.function.name]()
            print(f"step {step}: {call.function.name} -> {result}")
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    sys.exit(f"The agent has no answer after {MAX_STEPS} steps.")


if __name__ == "__main__":
    with OpenAI() as client:
        print(run(client, "Read the ticket and the refund policy, and draft a reply."))
