// The response browser. Only one page of rows is ever in the document, and texts enter it only as text nodes.

const PAGE_SIZE = 20;
const MOST_PRINTED = 500;

const byId = (id) => document.getElementById(id);
const form = byId("filters");
const controls = form.elements;

const { columns, fields, labels, traces, cells } = await unpack(byId("packed-responses").textContent);
const traceOf = new Map(traces);
const cellNamed = new Map(cells);
const rows = columns.key.map((_, index) => readRow(index));
rows.forEach((row, at) => (row.opening = (row.goes_on ?? row.turn > 1) ? rows[at - 1].opening : at));
const hasTurns = rows.some((row) => row.turn > 1);
const labelTests = new Map();
let matches = []; // the first matching reply of each conversation
let matching = new Set();
let partners = null;
let cell; // of a table, whose responses are shown
let searched = [];
let isFiltered = false;
let shownSearch = ""; // the part of the address that the view was made from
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

// A pattern for each word that was typed. Scripts that are written without spaces have no word boundaries to respect.
function wordPatterns(typed) {
  const letter = String.raw`[[\p{L}\p{N}]--[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]]`;
  const isLetter = (character) => new RegExp(letter, "v").test(character);
  return typed.split(/\s+/).filter(Boolean).map((word) => {
    const characters = Array.from(word);
    const spelt = word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/['’]/g, "['’]");
    const before = isLetter(characters[0]) ? `(?<!${letter})` : "";
    const after = isLetter(characters.at(-1)) ? `(?!${letter})` : "";
    return new RegExp(before + spelt + after, "giv");
  });
}

// Each filter that is set. Those that `choose` say which responses the count is out of.
function activeFilters() {
  const filters = [];
  const add = (name, passes, chooses = false) => {
    const heading = controls[name].parentElement.firstChild.textContent;
    filters.push({ words: `${heading} “${controls[name].value}”`, passes, chooses });
  };
  if (cell) filters.push({ words: "the table’s cell", passes: (row) => cell.members.has(row.index), chooses: true });
  for (const field of fields) {
    const wanted = controls[field].value;
    if (wanted) add(field, (row) => String(row[field]) === wanted, true);
  }
  if (controls.label.value) add("label", labelTests.get(controls.label.value).passes);
  const typed = controls.text.value.trim();
  searched = wordPatterns(typed);
  if (typed) add("text", (row) => typed === `key:${row.key}` || searched.every((word) => row.response.search(word) >= 0));
  const other = controls.compare.value;
  partners = other ? new Map(rows.filter((row) => row.setting === other).map((row) => [row.draw, row])) : null;
  if (partners) {
    filters.push({ words: "the comparison", passes: (row) => row.setting !== other && partners.has(row.draw) });
  }
  return filters;
}

function passing(filters) {
  return rows.filter((row) => filters.every(({ passes }) => passes(row)));
}

function whyNoneMatch(filters) {
  const alone = filters.find((filter) => !passing([filter]).length);
  if (alone) return `No response at all matches ${alone.words}.`;
  const ways = filters
    .map((filter) => [filter, passing(filters.filter((other) => other !== filter)).length])
    .filter(([, count]) => count)
    .map(([filter, count]) => `Without ${filter.words}, ${inFigures(count)} would.`);
  return ["No response matches all of these filters together.", ...ways].join(" ");
}

function applyFilters(wantedPage = 0) {
  const filters = activeFilters();
  const choosing = filters.filter(({ chooses }) => chooses);
  const outOf = choosing.length < filters.length ? passing(choosing) : rows;
  matches = passing(filters);
  let counted = `${inFigures(matches.length)} of ${inFigures(outOf.length)} responses`;
  matching = new Set(matches);
  matches = matches.filter((row, at) => row.opening > (matches[at - 1]?.index ?? -1));
  if (hasTurns) counted += `, in ${inFigures(matches.length)} conversations`;
  byId("count").textContent = partners ? `${counted}, each beside its match` : counted;
  say("cell", cell && `${cell.place}. These are the responses that its rate counts, where each prompt weighs the same.`);
  say("why", !matches.length && whyNoneMatch(filters));
  isFiltered = filters.length > 0;
  showPage(wantedPage);
}

// Drawing

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function inFigures(count) {
  return count.toLocaleString("en");
}

function say(id, text) {
  byId(id).hidden = !text;
  byId(id).textContent = text || "";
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

  const hits = characters.map(() => false);
  for (const hit of searched.flatMap((word) => [...row.response.matchAll(word)])) {
    const start = Array.from(row.response.slice(0, hit.index)).length;
    hits.fill(true, start, start + Array.from(hit[0]).length);
  }

  const words = (isHit, start, end) => {
    const text = characters.slice(start, end).join("");
    return isHit ? element("span", "hit", text) : text;
  };
  const token = (score, start, end) => {
    const node = element("span", score === null ? "" : "token", ...stretches(hits, start, end, words));
    if (score === null) return node;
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

function card(row, place, [first]) {
  const otherModel = row.model !== first.model && row.model;
  const heading = [otherModel, settingName(row), hasTurns && `turn ${row.turn}`].filter(Boolean).join(" · ");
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
  const origin = row.origin ? [row.origin] : [row.model ?? row.pair, row.kind, row.prompt_id, `repetition ${row.rep}`].filter(Boolean);
  if (row.purpose && row.purpose !== "measure") origin.push(`sampled to ${row.purpose}`);
  const link = element("a", "own-address", "Link");
  link.href = `?${new URLSearchParams({ text: `key:${row.key}` })}#responses`;
  link.dataset.view = "";
  return element("div", "row", element("p", "note", `${origin.join(" · ")} `, link), ...conversationOf(row).flatMap(turnNodes));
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
  byId("pages").textContent = inFigures(pages);
  byId("previous").disabled = page === 0;
  byId("next").disabled = page === pages - 1;
}

// The address holds the view, so that it outlasts a reload and can be sent.

function viewInAddress() {
  const view = new URLSearchParams();
  if (cell) view.set("cell", cell.name);
  for (const control of controls) {
    const isImplied = control === controls.label && control.value === cellLabel();
    if (control.name && !isImplied && (control.value || (cell && control === controls.label))) {
      view.set(control.name, control.value);
    }
  }
  if (page) view.set("page", page + 1);
  return view;
}

function cellLabel() {
  const text = `${cell?.label}: yes`;
  return cell && labelTests.has(text) ? text : "";
}

function remember(replace = false) {
  const address = new URL(location.href);
  address.search = viewInAddress();
  address.hash = "responses";
  shownSearch = address.search;
  if (address.href === location.href) return;
  try {
    history[replace ? "replaceState" : "pushState"](null, "", address);
  } catch {
    // A preview in a mail program or a notebook has no address to change.
  }
}

function showView(search) {
  const view = new URLSearchParams(search);
  const name = view.get("cell");
  const found = cellNamed.get(name);
  cell = found && { ...found, name, members: new Set(found.rows) };
  form.reset();
  controls.label.value = cellLabel();
  for (const control of controls) {
    if (view.has(control.name)) control.value = view.get(control.name);
    if (control.selectedIndex === -1) control.value = ""; // the address of another report
  }
  shownSearch = search;
  applyFilters(Math.trunc(Number(view.get("page"))) - 1 || 0);
}

// Events

function bringIntoView(id) {
  byId("count").focus({ preventScroll: true });
  byId(id).scrollIntoView();
}

function turnTo(wanted) {
  showPage(wanted);
  remember();
  bringIntoView("count");
}

form.addEventListener("input", (event) => {
  const isTyping = event.target === controls.text && new URLSearchParams(shownSearch).has("text");
  if (fields.includes(event.target.name)) cell = undefined;
  applyFilters();
  remember(isTyping);
});
form.addEventListener("submit", (event) => event.preventDefault());
byId("clear").addEventListener("click", () => {
  showView("");
  remember();
});
byId("previous").addEventListener("click", () => turnTo(page - 1));
byId("next").addEventListener("click", () => turnTo(page + 1));
byId("page").addEventListener("change", (event) => turnTo(Math.trunc(Number(event.target.value)) - 1));
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-view]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  showView(link.search);
  remember();
  bringIntoView("responses");
});
addEventListener("popstate", () => location.search === shownSearch || showView(location.search));
addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll("details")) details.open = true;
  const printed = matches.slice(0, isFiltered ? MOST_PRINTED : PAGE_SIZE);
  const rest = printed.length < matches.length ? [element("p", "note", `Only the first ${printed.length} are printed.`)] : [];
  const filters = activeFilters().map(({ words }) => words).join(", ");
  const heading = filters ? [element("p", "note", `Filtered by ${filters}.`)] : [];
  byId("rows").replaceChildren(...heading, ...printed.map(rowNode), ...rest);
});
addEventListener("afterprint", () => showPage(page));

document.querySelector("#responses .trace-key").hidden = traceOf.size === 0;
if (controls.turn) controls.turn.parentElement.hidden = !hasTurns;
form.classList.toggle("with-turns", hasTurns);
fillFilters();
showView(location.search);
