from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from world import SYSTEM, TASK, TOOLS, ordered

model = OpenAIChatModel("gpt-4o")
create = model.client.chat.completions.create


def reordering(messages, **rest):
    """pydantic-ai sends results in the order of their calls, so they are reordered on the way out."""
    if messages[-2]["role"] == "tool":
        messages[-2:] = ordered(messages[-2:])
    return create(messages=messages, **rest)


model.client.chat.completions.create = reordering
print(Agent(model, instructions=SYSTEM, tools=TOOLS).run_sync(TASK).output)
