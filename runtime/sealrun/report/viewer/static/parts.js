// What every view is built from. Text enters the page only as text nodes, never as markup.
"use strict";

function fill(node, attributes, children) {
  node.handlers = Object.keys(attributes).filter((name) => name.startsWith("on"));
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.assign(node.style, value);
    else if (name.startsWith("on")) node[name] = value;
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) node.append(child);
  return node;
}

// h("a.button", {href}, ...children). The attributes are optional. Where siblings can come, go or change
// places as a run goes on, a "data-key" tells patch.js which is which.
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  return fill(node, children[0]?.constructor === Object ? children.shift() : {}, children);
}

function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// Adds digits for as long as the number would read as an end of the scale at which it is not.
function apartFrom(ends, number, digits, write) {
  const text = write(digits);
  const isFalse = ends.some((end) => Math.abs(Number(text)) === end && Math.abs(Math.abs(number) - end) > 1e-8);
  return isFalse ? apartFrom(ends, number, digits + 1, write) : text;
}

const decimal = (number, ends) => apartFrom(ends, number, 1, (digits) => number.toFixed(digits));
const percent = (share) => (share == null ? "n/a" : `${decimal(share * 100, [0, 100])}%`);
const rounded = (number, least = 3) => (number == null ? "n/a"
  : apartFrom([1], number, least, (digits) => number.toLocaleString("en", { maximumSignificantDigits: digits })));
const duration = (seconds) => `${decimal(Math.max(0, seconds), [0])} s`;
const whole = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
const words = (name) => name.replaceAll("_", " ");
const distinct = (values) => [...new Set(values)];

const colourOf = (index) => `var(--system-${index % 8})`;
const badge = (board, index) => h("span.badge", { style: { background: colourOf(index) } }, board.systems[index].letter);
const systemLabel = (board, index) =>
  h("span.system", badge(board, index), h("span", board.systems[index].name));

const tagLabels = (tags) => tags.map((tag) => h("span.tag", tag));
const commonTags = (task, systems) =>
  task.tags[systems[0]].filter((tag) => systems.every((system) => task.tags[system].includes(tag)));

// A count in a title may change while its card or fold stays the same one.
const keyOf = (title) => ({ "data-key": typeof title === "string" && title.replace(/\d[\d,]*/g, "") });
const keyed = (key, node) => Object.assign(node.dataset, { key }) && node;

function card(title, hint, ...content) {
  return h("section.card", keyOf(title), h("h2", title), hint && h("p.muted", hint), content);
}

const folded = (summary, ...content) => h("details", keyOf(summary), h("summary", summary), content);
const problem = (text) => h("p.notice", { role: "alert" }, text);

// At an end it does nothing, but keeps the focus, which a disabled button would drop.
const stepButton = (text, isAtEnd, onclick) =>
  h("button", { "aria-disabled": isAtEnd, onclick: isAtEnd ? null : onclick }, text);

// A wide table scrolls inside its card, by keyboard too.
function table(label, header, rows) {
  const grid = h("table", h("thead", h("tr", header)), h("tbody", rows));
  return h("div.scroll", { tabindex: 0, role: "region", "aria-label": label }, grid);
}

const column = (name, selector = "th") => h(selector, { scope: "col" }, name);

function fields(pairs) {
  if (!pairs?.length) return null;
  return h("dl", pairs.map(([name, value]) => [keyed(name, h("dt", words(name))), keyed(name, h("dd", value))]));
}

// A menu shows what the address says, even where the report has no such thing.
function choice(label, options, chosen, onchange) {
  const absent = options.some(([value]) => `${value}` === `${chosen}`) ? [] : [[chosen, `${words(chosen)} (none here)`]];
  const items = [...options, ...absent].map(([value, text]) =>
    h("option", { "data-key": value, value, selected: `${value}` === `${chosen}` }, text));
  return h("label", { "data-key": label }, h("span", label),
    h("select", { "aria-label": label, onchange: (event) => onchange(event.target.value) }, items));
}

const received = new Map();
const loading = new Map();

// Each data file calls this.
function receive(name, json) {
  received.set(name, JSON.parse(json));
}

// A file is read once for each revision of it.
function load(name, revision) {
  if (loading.has(name) && loading.get(name).revision === revision) return loading.get(name).value;
  const value = new Promise((resolve, reject) => {
    const src = `report_files/${name}.js`;
    const done = ({ type, target }) => {
      target.remove();
      if (type === "load" && received.has(name)) return resolve(received.get(name));
      loading.delete(name);
      reject(new Error(!report?.revision
        ? `${src} is missing. Reload this page, or else copy the report's whole folder.`
        : "The server does not answer. Start `runtime view --serve` again, and open the address that it prints."));
    };
    document.head.append(h("script", { src, onload: done, onerror: done }));
  });
  loading.set(name, { revision, value });
  return value;
}
