from agents import Agent, RunConfig, Runner, function_tool, set_tracing_disabled
from world import SYSTEM, TASK, TOOLS, ordered


def reorder(call):
    items = call.model_data.input
    if len(items) > 1 and items[-2].get("type") == "function_call_output":
        items[-2:] = ordered(items[-2:])
    return call.model_data


set_tracing_disabled(True)  # traces would go to OpenAI
agent = Agent("shop", instructions=SYSTEM, model="gpt-4o", tools=list(map(function_tool, TOOLS)))
config = RunConfig(call_model_input_filter=reorder)
print(Runner.run_sync(agent, TASK, run_config=config, auto_previous_response_id=True).final_output)
