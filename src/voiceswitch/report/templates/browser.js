// The response browser. Only one page of rows is ever in the document, and texts enter it only as text nodes.

const PAGE_SIZE = 20;

const byId = (id) => document.getElementById(id);
const form = byId("filters");
const controls = form.elements;

const { columns, fields, labels, traces } = await unpack(byId("packed-responses").textContent);
const traceOf = new Map(traces);
const rows = columns.key.map((_, index) => readRow(index));
rows.forEach((row, at) => (row.opening = (row.goes_on ?? row.turn > 1) ? rows[at - 1].opening : at));
const hasTurns = rows.some((row) => row.turn > 1);
const labelTests = new Map();
let matches = []; // the first matching reply of each conversation
let matching = new Set();
let partners = null;
let page = 0;

async function unpack(base64) {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = binary.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

function readRow(index) {
  const row = { index };
  for (const name in columns) row[name] = columns[name][index];
  row.response ??= "";
  row.empty = !row.response.trim();
  row.setting = JSON.stringify([row.condition, row.arm]);
  row.turn ??= 1;
  row.draw = JSON.stringify([row.pair, row.prompt_id, row.rep, row.purpose, row.turn]);
  return row;
}

// A conversation's turns are consecutive rows.
function conversationOf(row) {
  let end = row.index + 1;
  while (rows[end]?.opening === row.opening) end++;
  return rows.slice(row.opening, end);
}

// Filters

function firstOfEach(field) {
  const first = new Map();
  for (const row of rows) if (!first.has(row[field])) first.set(row[field], row);
  return [...first.values()];
}

function fillFilters() {
  for (const field of fields) {
    for (const row of firstOfEach(field)) {
      if (row[field] === null) continue;
      const text = field === "prompt_id" ? `${row.prompt_id}: ${row.prompt.slice(0, 90)}` : row[field];
      controls[field].add(new Option(text, row[field]));
    }
  }
  for (const row of firstOfEach("setting")) controls.compare.add(new Option(settingName(row), row.setting));

  for (const label of labels) {
    const values = [...new Set([0, 1, ...label.value])].filter((value) => value !== null).sort((a, b) => b - a);
    label.graded = values[0] > 1 || label.name === "self_reference";
    for (const value of values) {
      labelTests.set(labelText(label, value), { label, passes: (row) => label.value[row.index] === value });
    }
  }
  labelTests.set("empty", { passes: (row) => row.empty });
  labelTests.set("unjudged", { passes: (row) => !row.empty && labels.some((label) => label.value[row.index] === null) });
  for (const text of labelTests.keys()) controls.label.add(new Option(text, text));
}

function applyFilters() {
  const tests = [];
  for (const field of fields) {
    const wanted = controls[field].value;
    if (wanted) tests.push((row) => String(row[field]) === wanted);
  }
  if (controls.label.value) tests.push(labelTests.get(controls.label.value).passes);
  const typed = controls.text.value.trim();
  if (typed) {
    const pattern = new RegExp(typed.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
    tests.push((row) => typed === `key:${row.key}` || pattern.test(row.response));
  }
  const other = controls.compare.value;
  partners = other ? new Map(rows.filter((row) => row.setting === other).map((row) => [row.draw, row])) : null;
  if (partners) tests.push((row) => row.setting !== other && partners.has(row.draw));

  matches = rows.filter((row) => tests.every((passes) => passes(row)));
  let counted = `${matches.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")} responses`;
  matching = new Set(matches);
  matches = matches.filter((row, at) => row.opening > (matches[at - 1]?.index ?? -1));
  if (hasTurns) counted += `, in ${matches.length.toLocaleString("en")} conversations`;
  byId("count").textContent = partners ? `${counted}, each beside its match` : counted;
  showPage(0);
}

// Drawing

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function settingName(row) {
  return [row.condition, row.arm].filter(Boolean).join(" · ");
}

function labelText(label, value) {
  return `${label.name}: ${label.graded ? value : value ? "yes" : "no"}`;
}

// The chosen label's sentence or, with none chosen, that of each label the response has.
function decidingSpans(row) {
  const chosen = labelTests.get(controls.label.value)?.label;
  return (chosen ? [chosen] : labels)
    .filter((label) => label.value[row.index] > 0 && label.start[row.index] !== null)
    .map((label) => ({ name: label.name, start: label.start[row.index], end: label.end[row.index] }));
}

// Draws a node for each stretch of [start, end) over which `values` stays the same.
function stretches(values, start, end, draw) {
  const nodes = [];
  for (let from = start, to = start; from < end; from = to) {
    while (to < end && values[to] === values[from]) to++;
    nodes.push(draw(values[from], from, to));
  }
  return nodes;
}

function responseNode(row) {
  if (row.empty) return element("div", "response empty", "Empty response");
  const characters = Array.from(row.response); // spans count code points, where a string's indices count UTF-16 units
  const scores = characters.map(() => null);
  for (const [start, end, score] of traceOf.get(row.key) ?? []) scores.fill(score, start, end);
  const spans = decidingSpans(row);
  const decided = characters.map((_, at) =>
    spans.filter(({ start, end }) => start <= at && at < end).map(({ name }) => name).join(", "),
  );

  const token = (score, start, end) => {
    const text = characters.slice(start, end).join("");
    if (score === null) return text;
    const node = element("span", "token", text);
    node.style.setProperty("--score", score);
    node.title = score.toFixed(2);
    return node;
  };
  const parts = stretches(decided, 0, characters.length, (names, start, end) => {
    const node = element(names ? "mark" : "span", "", ...stretches(scores, start, end, token));
    if (names) node.title = names;
    return node;
  });
  const node = element("div", traceOf.has(row.key) ? "response traced" : "response", ...parts);
  node.dir = "auto";
  return node;
}

function labelChip(label, row) {
  const value = label.value[row.index];
  if (value === null) return element("span", "chip missing", `${label.name}: unjudged`);
  const chip = element("span", value > 0 ? "chip present" : "chip", labelText(label, value));
  const probability = label.probability[row.index];
  if (probability !== null) chip.title = `probability ${probability.toFixed(2)}`;
  return chip;
}

function card(row) {
  const heading = hasTurns ? `${settingName(row)} · turn ${row.turn}` : settingName(row);
  const node = element("article", "card", element("h4", "", heading), responseNode(row));
  if (row.empty) return node;
  const judged = labels.some((label) => label.value[row.index] !== null);
  const chips = judged ? labels.map((label) => labelChip(label, row)) : [element("span", "chip missing", "unjudged")];
  const length = `${row.tokens} tokens${row.finish === "length" ? ", cut off" : ""}`;
  if (row.tokens !== null) chips.push(element("span", "chip", length));
  node.append(element("div", "chips", ...chips));
  return node;
}

function rowNode(row) {
  const origin = row.origin ? [row.origin] : [row.pair, row.kind, row.prompt_id, `repetition ${row.rep}`].filter(Boolean);
  if (row.purpose && row.purpose !== "measure") origin.push(`sampled to ${row.purpose}`);
  return element("div", "row", element("p", "note", origin.join(" · ")), ...conversationOf(row).flatMap(turnNodes));
}

function turnNodes(row) {
  const prompt = element("p", "prompt", row.prompt);
  prompt.dir = "auto";
  const partner = partners?.get(row.draw);
  const cards = (partner ? [row, partner] : [row]).map(card);
  return [prompt, element("div", matching.has(row) ? "cards" : "cards context", ...cards)];
}

function showPage(wanted) {
  const pages = Math.max(1, Math.ceil(matches.length / PAGE_SIZE));
  page = Math.min(Math.max(wanted, 0), pages - 1);
  byId("rows").replaceChildren(...matches.slice(page * PAGE_SIZE, (page + 1) * PAGE_SIZE).map(rowNode));
  byId("pager").hidden = pages === 1;
  byId("page").value = page + 1;
  byId("pages").textContent = pages.toLocaleString("en");
  byId("previous").disabled = page === 0;
  byId("next").disabled = page === pages - 1;
}

// Events

function turnTo(wanted) {
  showPage(wanted);
  byId("count").scrollIntoView();
}

function clearFilters(text = "") {
  form.reset();
  controls.text.value = text;
  applyFilters();
}

form.addEventListener("input", applyFilters);
form.addEventListener("submit", (event) => event.preventDefault());
byId("clear").addEventListener("click", () => clearFilters());
byId("previous").addEventListener("click", () => turnTo(page - 1));
byId("next").addEventListener("click", () => turnTo(page + 1));
byId("page").addEventListener("change", (event) => turnTo(Math.trunc(Number(event.target.value)) - 1));
for (const link of document.querySelectorAll("[data-key]")) {
  link.addEventListener("click", () => clearFilters(`key:${link.dataset.key}`));
}
document.querySelector("#responses .trace-key").hidden = traceOf.size === 0;
if (controls.turn) controls.turn.parentElement.hidden = !hasTurns;
form.classList.toggle("with-turns", hasTurns);
fillFilters();
applyFilters();
