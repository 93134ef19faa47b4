import { randomUUID } from "node:crypto";
import OpenAI from "openai";

const world = JSON.parse(process.env.WORLD);
const results = { find_order: `Order ${world.order}`, get_item: "A kettle.", get_policy: world.policy, refund: "Done." };
const tools = Object.keys(results).map((name) => ({ type: "function", function: { name } }));
const messages = [
  { role: "system", content: `You work in a shop. Today is ${world.day}.` },
  { role: "user", content: `Refund the last order of ${world.customer}.` },
];
const client = new OpenAI();
for (;;) {
  const message = await client.chat.completions.stream({ model: "gpt-4o", messages, tools }).finalMessage();
  if (!message.tool_calls?.length) {
    console.log(message.content);
    break;
  }
  const answers = message.tool_calls.map((call) => {
    call.id = randomUUID(); // this loop names its calls itself
    console.log(JSON.stringify([call.function.name, JSON.parse(call.function.arguments)]));
    return { role: "tool", tool_call_id: call.id, content: results[call.function.name] };
  });
  messages.push(message, ...(world.reverse ? answers.reverse() : answers));
}
