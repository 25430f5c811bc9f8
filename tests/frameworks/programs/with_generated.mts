// A chat, a Messages and a Responses call through openapi-fetch, with openapi-typescript's types.
import createClient from "openapi-fetch";
import type { paths } from "./api.js";

declare const process: { env: Record<string, string> };

const client = createClient<paths>({
  baseUrl: process.env.ANTHROPIC_BASE_URL,
  headers: { authorization: `Bearer ${process.env.ANTHROPIC_API_KEY}` },
});
const schema = { type: "object", properties: { bin: { type: "string" } } };

const chat = await client.POST("/v1/chat/completions", {
  body: { model: "m", messages: [{ role: "user", content: "Quince." }] },
});
const message = await client.POST("/v1/messages", {
  body: { model: "m", max_tokens: 50, messages: [{ role: "user", content: "Quince." }] },
});
const response = await client.POST("/v1/responses", { body: { model: "m", input: "Quince." } });
const refused = await client.POST("/v1/responses", { body: { model: "m", temperature: 9 } });

// Only compiled: tools take any JSON Schema, and the types are not `any`.
export const unsent = () => [
  client.POST("/v1/chat/completions", {
    body: { model: "m", messages: [], tools: [{ type: "function", function: { name: "f", parameters: schema } }] },
  }),
  client.POST("/v1/messages", {
    body: { model: "m", max_tokens: 50, messages: [], tools: [{ name: "f", input_schema: schema }] },
  }),
  client.POST("/v1/responses", {
    body: { model: "m", input: "", tools: [{ type: "function", name: "f", parameters: schema }] },
  }),
  // @ts-expect-error: `max_tokens` is required.
  client.POST("/v1/messages", { body: { model: "m", messages: [] } }),
  // @ts-expect-error: a chat has no `output`.
  chat.data?.output,
];

console.log(
  JSON.stringify({
    chat: [chat.data?.choices[0].message.content],
    messages: message.data?.content.flatMap((block) => (block.type === "text" ? [block.text] : [])),
    responses: response.data?.output
      .flatMap((item) => (item.type === "message" ? item.content : []))
      .flatMap((part) => (part.type === "output_text" ? [part.text] : [])),
    refused: refused.error?.error.param,
  }),
);
