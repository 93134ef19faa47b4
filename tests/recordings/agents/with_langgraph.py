from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from world import SYSTEM, TASK, TOOLS, ordered

model, tools = ChatOpenAI(model="gpt-4o", streaming=True).bind_tools(TOOLS), ToolNode(TOOLS)
graph = StateGraph(MessagesState)
graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
graph.add_node("tools", lambda state: {"messages": ordered(tools.invoke(state)["messages"])})
graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
print(graph.compile().invoke({"messages": [("system", SYSTEM), ("user", TASK)]})["messages"][-1].content)
