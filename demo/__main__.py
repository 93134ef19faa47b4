import asyncio

from demo import agent, customers, earned, proxy

asyncio.run(agent.run())
print()
proxy.run()
print()
customers.run()
print()
earned.run()
