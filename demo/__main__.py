import asyncio

from demo import agent

asyncio.run(agent.run())
