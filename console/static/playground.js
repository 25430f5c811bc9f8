// Speaks the Messages dialect. What a person or a model wrote reaches the page only as text nodes.
const form = document.getElementById("playground");
const byId = (id) => document.getElementById(id);
const grouped = (count) => count.toLocaleString("en");
const COUNT_AFTER_MS = 250;
const MOST_MARKDOWN = 50_000; // characters that the gateway lays out
const SETTINGS = ["model", "limit", "system", "tools", "draft"];
// Headings start below the page's own.
const HEADINGS = { h1: "h3", h2: "h4", h3: "h5", h4: "h6", h5: "h6" };
const TAGS = new Set("p h3 h4 h5 h6 ul ol li blockquote pre code em strong s a br hr table thead tbody tr th td".split(" "));
const ENDINGS = {
  end_turn: "",
  max_tokens: "reached the output limit",
  model_context_window_exceeded: "filled the context window",
  tool_use: "called a tool",
  refusal: "declined to answer",
};
const KEPT_AS = `playground:${form?.dataset.csrf}`; // console.js erases it when the session is over

let messages = []; // what the model is sent
let turns = []; // what the page shows
let answering, counting, countTimer;
let unfinished; // the request and the turn of an answer that is arriving

function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

async function post(path, body, signal) {
  const response = await fetch(`${form.dataset.root}/console/playground/${path}`, {
    method: "POST",
    headers: { "content-type": "application/json", "x-csrf-token": form.dataset.csrf },
    body: JSON.stringify(body),
    signal,
  });
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

function imageBlock(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onerror = () => reject(new Error(`${file.name} cannot be read`));
    reader.onload = () =>
      resolve({ type: "image", source: { type: "base64", media_type: file.type, data: reader.result.split(",")[1] } });
    reader.readAsDataURL(file);
  });
}

// After a call to a tool, what is written next is that tool's result.
const openCalls = () => messages.at(-1)?.content.filter((block) => block.type === "tool_use") ?? [];

// The Messages dialect passes over a tool of a type that it does not know, so none may reach it.
function toolsFrom(json) {
  let tools;
  try {
    tools = JSON.parse(json);
  } catch {
    throw new Error("the tools are not valid JSON");
  }
  return [tools].flat().map((tool, index) => {
    const { type, parameters, ...rest } = { ...(tool?.function ?? tool) };
    if (!rest.name || ![undefined, "function", "custom"].includes(type)) {
      throw new Error(`tool ${index + 1} is not a function with a name; no other kind can be tried here`);
    }
    return { input_schema: parameters ?? { type: "object" }, ...rest };
  });
}

async function nextRequest(text) {
  const results = openCalls().map((call) => ({ type: "tool_result", tool_use_id: call.id, content: text }));
  const images = await Promise.all([...form.images.files].map(imageBlock));
  const content = results.length ? [...results, ...images] : [...images, { type: "text", text }];
  const request = {
    model: form.model.value,
    max_tokens: form.limit.valueAsNumber || 1,
    messages: [...messages, { role: "user", content }],
  };
  if (form.system.value.trim()) request.system = form.system.value;
  if (form.tools.value.trim()) request.tools = toolsFrom(form.tools.value);
  return request;
}

function drawWindow(count) {
  const whole = Math.max(count.context_window ?? 0, count.input_tokens, 1);
  let left = 0;
  for (const [part, tokens] of Object.entries(count.breakdown)) {
    const width = tokens && Math.max((100 * tokens) / whole, 0.4); // a sliver must still show
    byId(`bar-${part}`).setAttribute("x", `${left}%`);
    byId(`bar-${part}`).setAttribute("width", `${width}%`);
    byId(`count-${part}`).textContent = grouped(tokens);
    left += width;
  }
  const used = `${count.exact ? "" : "about "}${grouped(count.input_tokens)}`;
  const room = count.fits ? `room for ${grouped(count.max_output_tokens_available ?? 0)} of output` : "too long to answer";
  byId("room").textContent = count.context_window
    ? `${used} of ${grouped(count.context_window)} tokens; ${room}`
    : `${used} tokens; the window is unknown`;
}

function recount() {
  clearTimeout(countTimer);
  counting?.abort();
  const { signal } = (counting = new AbortController());
  countTimer = setTimeout(async () => {
    try {
      // An empty message is not valid, so one token stands in for it.
      const request = await nextRequest(form.draft.value.trim() ? form.draft.value : ".");
      drawWindow(await (await post("count", request, signal)).json());
    } catch (error) {
      if (!signal.aborted) byId("room").textContent = `not counted: ${error.message}`;
    }
  }, COUNT_AFTER_MS);
}

async function* eventsOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data:")) yield JSON.parse(line.slice(5));
  }
}

// Gives false if the browser has no room for it, and then keeps no older copy either.
function keep() {
  const settings = Object.fromEntries(SETTINGS.map((name) => [name, form[name].value]));
  const kept = { settings, messages, turns };
  if (unfinished) {
    const { request, turn } = unfinished;
    const content = [{ type: "text", text: turn.text }];
    kept.messages = turn.text.trim() ? [...request.messages, { role: "assistant", content }] : request.messages;
    kept.turns = turns.map((each) => (each === turn ? { ...turn, notes: ["stopped when you left"] } : each));
  }
  try {
    sessionStorage.removeItem(KEPT_AS);
    sessionStorage.setItem(KEPT_AS, JSON.stringify(kept));
    return true;
  } catch {
    return false;
  }
}

function restore() {
  let kept;
  try {
    kept = JSON.parse(sessionStorage.getItem(KEPT_AS));
  } catch {
    return;
  }
  if (!kept) return;
  messages = kept.messages;
  for (const name of SETTINGS) form[name].value = kept.settings[name];
  if (!form.model.value) form.model.selectedIndex = 0; // it is no longer offered
  for (const turn of kept.turns) {
    const view = addTurn(turn);
    if (turn.id && !turn.cost) describe(turn, view);
  }
}

function addTurn(turn) {
  const view = byId("transcript").appendChild(element("div", `turn ${turn.role}`));
  turns.push(turn);
  draw(turn, view);
  view.scrollIntoView({ block: "nearest" });
  return view;
}

function draw(turn, view) {
  const transcript = byId("transcript");
  const following = transcript.scrollHeight - transcript.scrollTop - transcript.clientHeight < 60;
  const said = turn.pieces?.length ? markdown(turn.pieces) : element("div", "said", turn.text);
  view.replaceChildren(said, element("p", "calls code", turn.calls));
  if (turn.reasoning) reasoningOf(view).append(turn.reasoning);
  if (turn.warning) view.append(element("p", "alert warn", turn.warning));
  if (turn.notes) view.append(receipt(turn));
  if (following) transcript.scrollTop = transcript.scrollHeight;
}

function markdown(pieces) {
  const open = [element("div", "said markdown")];
  for (const { kind, tag, text, href, start } of pieces) {
    if (kind === "text") open.at(-1).append(text);
    else if (kind === "close") open.pop();
    else {
      const name = HEADINGS[tag] ?? tag;
      const child = document.createElement(TAGS.has(name) ? name : "span");
      if (href) Object.assign(child, { href, title: href, target: "_blank", rel: "noopener noreferrer" });
      if (start !== undefined) child.start = start;
      open.push(open.at(-1).appendChild(child));
    }
  }
  return open[0];
}

function receipt(turn) {
  const line = element("p", "note");
  const parts = [...turn.notes];
  if (turn.cost) parts.unshift(Object.assign(element("b", "cost", turn.rounded_cost), { title: `$${turn.cost}` }));
  if (turn.id) {
    const link = element("a", "inference-id", turn.id);
    link.href = `${form.dataset.root}/console/requests?${new URLSearchParams({ id: turn.id })}`;
    link.target = "_blank";
    parts.push(link);
  }
  line.append(...parts.flatMap((part) => [" · ", part]).slice(1));
  return line;
}

// Asks for an answer's layout and cost. One that was stopped is charged only when its model reports the usage.
async function describe(turn, view) {
  for (const seconds of [0, 1, 2, 5, 15, 60]) {
    await new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
    if (!view.isConnected) return;
    const text = turn.pieces || turn.text.length > MOST_MARKDOWN ? "" : turn.text;
    try {
      const answer = await (await post("answers", { inference_id: turn.id, text })).json();
      if (turn.pieces && !answer.cost) continue;
      Object.assign(turn, answer, { pieces: turn.pieces ?? answer.pieces });
    } catch {
      continue; // meanwhile it is plain text, and its link leads to the cost
    }
    draw(turn, view);
    if (turn.cost) return;
  }
}

// Some models reason for minutes, and show none of it.
function showWaiting(view) {
  const line = view.appendChild(element("p", "note waiting", "Waiting for the model…"));
  const began = Date.now();
  const timer = setInterval(() => {
    if (!line.isConnected) return clearInterval(timer);
    line.textContent = `Waiting for the model, which may be reasoning… ${Math.round((Date.now() - began) / 1000)} s`;
  }, 1000);
}

function reasoningOf(view) {
  if (!view.querySelector(".reasoning")) {
    const details = Object.assign(element("details", "reasoning"), { open: true });
    details.append(element("summary", "", "Reasoning"), element("p", ""));
    view.prepend(details);
  }
  return view.querySelector(".reasoning p");
}

function whyBlank(stop, outputTokens) {
  const charged = `${grouped(outputTokens)} output tokens are charged`;
  if (stop === "max_tokens") {
    return `The model reached the output limit before it began its answer, as one that reasons can. Its ${charged}. Raise “Most output tokens” and ask again.`;
  }
  return `${stop === "refusal" ? "The model declined to answer" : "The model ended without an answer"}. Its ${charged}.`;
}

// Gives the blocks that can be sent back. A broken or stopped answer keeps its text.
async function readAnswer(response, turn, view) {
  const transcript = byId("transcript");
  const blocks = [];
  const notes = [];
  let usage = {};
  let stop = "cut off";
  const write = (part, node, piece) => {
    turn[part] += piece;
    node.append(piece);
  };
  const [said, calls] = view.querySelectorAll(".said, .calls");
  turn.id = response.headers.get("inference-id");
  try {
    for await (const event of eventsOf(response)) {
      const following = transcript.scrollHeight - transcript.scrollTop - transcript.clientHeight < 60;
      if (event.type === "error") throw new Error(event.error.message);
      if (event.type === "content_block_start") {
        const block = (blocks[event.index] = { ...event.content_block, written: "" });
        if (block.type === "tool_use") write("calls", calls, `${turn.calls && "\n"}→ ${block.name} `);
      } else if (event.type === "content_block_delta") {
        const { text, partial_json, thinking, signature } = event.delta;
        blocks[event.index].written += text ?? partial_json ?? "";
        if (text) write("text", said, text);
        if (partial_json) write("calls", calls, partial_json);
        if (thinking) {
          blocks[event.index].thinking += thinking;
          write("reasoning", reasoningOf(view), thinking);
        }
        if (signature) blocks[event.index].signature = signature;
      }
      if (turn.text.trim() || turn.calls) view.querySelector(".waiting")?.remove();
      usage = { ...usage, ...(event.message ?? event).usage };
      stop = event.delta?.stop_reason ?? stop;
      if (following) transcript.scrollTop = transcript.scrollHeight;
    }
    const input = usage.input_tokens + (usage.cache_read_input_tokens ?? 0) + (usage.cache_creation_input_tokens ?? 0);
    notes.push(`${grouped(input)} tokens in, ${grouped(usage.output_tokens)} out`);
    if (!turn.text.trim() && !turn.calls) turn.warning = whyBlank(stop, usage.output_tokens);
  } catch (error) {
    stop = answering.signal.aborted ? "stopped" : error.message;
  }
  const granted = response.headers.get("x-granted-max-tokens");
  turn.notes = [...notes, ENDINGS[stop] ?? stop, granted && `output limit lowered to ${grouped(+granted)}`].filter(Boolean);
  draw(turn, view);
  transcript.scrollTop = transcript.scrollHeight;
  describe(turn, view);
  return blocks.flatMap(({ written, ...block }) => {
    const { type, id, name } = block;
    // A model that calls a tool needs its reasoning back with the result.
    if (type.endsWith("thinking") && stop === "tool_use") return block;
    if (type === "tool_use" && stop === "tool_use") return { type, id, name, input: JSON.parse(written || "{}") };
    return type === "text" && written.trim() ? { type, text: written } : [];
  });
}

function setBusy(busy) {
  answering = busy ? new AbortController() : undefined;
  form.stop.disabled = !busy;
  form.send.disabled = form.clear.disabled = busy;
  form.draft.placeholder = openCalls().length ? "Write the tool's result" : "Write a message";
  byId("transcript").ariaBusy = busy;
}

async function send() {
  const text = form.draft.value;
  const attached = [...form.images.files].map((file) => `[${file.name}]\n`).join("");
  const turn = { role: "assistant", text: "", calls: "", reasoning: "" };
  const views = [addTurn({ role: "user", text: attached + text }), addTurn(turn)];
  showWaiting(views[1]);
  byId("problem").hidden = true;
  form.draft.value = "";
  setBusy(true);
  try {
    const request = await nextRequest(text);
    unfinished = { request, turn };
    const response = await post("messages", { ...request, stream: true }, answering.signal);
    form.images.value = "";
    const content = await readAnswer(response, turn, views[1]);
    messages = content.length ? [...request.messages, { role: "assistant", content }] : request.messages;
  } catch (error) {
    turns.splice(-2);
    for (const view of views) view.remove();
    form.draft.value = text + form.draft.value;
    Object.assign(byId("problem"), { textContent: error.message, hidden: answering.signal.aborted });
  }
  unfinished = undefined;
  setBusy(false);
  form.draft.focus();
  recount();
}

if (form) {
  form.addEventListener("input", recount);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (!answering && form.draft.value.trim()) send();
  });
  form.draft.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  });
  form.stop.addEventListener("click", () => answering?.abort());
  form.clear.addEventListener("click", () => {
    messages = [];
    turns = [];
    byId("transcript").replaceChildren();
    byId("problem").hidden = true;
    setBusy(false);
    recount();
  });
  // The browser asks before a paid answer is cut off, or a conversation is lost.
  addEventListener("beforeunload", (event) => {
    if ((!keep() && turns.length) || answering) event.preventDefault();
  });
  addEventListener("pagehide", keep);
  // A page that the browser has kept whole may be of a session that has ended since.
  addEventListener("pageshow", (event) => {
    if (!event.persisted) return;
    form.hidden = true;
    location.reload();
  });
  restore();
  setBusy(false);
  recount();
}
