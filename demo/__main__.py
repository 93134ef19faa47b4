import asyncio

from demo import agent, proxy

asyncio.run(agent.run())
print()
proxy.run()
