// Turns what is on the page into a view that was drawn afresh, and touches only what differs. The nodes that
// stay keep their focus, selection, scrolling and folds.
"use strict";

const READERS_OWN = ["open", "tabindex"];

// A node is known among its siblings by its kind and its data-key, link or label, and then by its order.
function keyedChildren(parent) {
  const seen = new Map();
  return new Map([...parent.childNodes].map((node) => {
    const name = ["data-key", "href", "aria-label"].map((each) => node.getAttribute?.(each)).find((each) => each != null);
    const kind = `${node.nodeName} ${name ?? node.classList?.[0] ?? ""}`;
    return [`${kind} ${seen.set(kind, (seen.get(kind) ?? 0) + 1).get(kind)}`, node];
  }));
}

const isInUse = (node) => [document.activeElement, getSelection().anchorNode].some((used) => node.contains(used));

function patchChildren(parent, wanted) {
  const [present, fresh] = [keyedChildren(parent), keyedChildren(wanted)];
  for (const [key, node] of present) if (!fresh.has(key)) node.remove();
  let next = parent.firstChild;
  for (const [key, node] of fresh) {
    const kept = present.get(key);
    const isAhead = kept && next?.compareDocumentPosition(kept) & Node.DOCUMENT_POSITION_FOLLOWING;
    // To move a node drops its selection, so the others go around one that is in use.
    if (kept && (kept === next || (isAhead && isInUse(kept)))) next = kept.nextSibling;
    else if (kept && parent.moveBefore) parent.moveBefore(kept, next);
    else parent.insertBefore(kept ?? node, next);
    if (kept) patch(kept, node);
  }
}

function patch(node, wanted) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (!wanted.data.startsWith(node.data)) node.data = wanted.data;
    else if (wanted.length > node.length) node.appendData(wanted.data.slice(node.length));
    return;
  }
  for (const name of distinct([...node.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (READERS_OWN.includes(name) || value === node.getAttribute(name)) continue;
    if (name === "style") node.style.cssText = wanted.style.cssText; // The page's policy forbids the attribute.
    else if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  for (const name of distinct([node.handlers ?? [], wanted.handlers ?? []].flat())) node[name] = wanted[name];
  node.handlers = wanted.handlers;
  const { value } = wanted;
  patchChildren(node, wanted);
  if (node.matches("input, select") && node.value !== value) node.value = value;
}
