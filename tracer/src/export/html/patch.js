// @ts-check
// Brings the document up to date in place. Drawing makes new elements, and only what differs is copied from them, so a
// redraw leaves the reader's scroll position, focus and selected text alone.

const HANDLERS = /** @type {const} */ (["onclick", "onkeydown", "onchange", "onfocus", "onpointerenter"]);

const patching = {
  /** Whether text that the reader has selected is left as it is, even if it has changed. */
  keepsSelection: false,
};

/** An element with a key is matched by it. Others are matched by their order. @param {Node} node */
const keyOf = (node) => (node instanceof Element ? node.getAttribute("data-key") : null);

/** @template {Element} E @param {string | number} key @param {E} made */
function keyed(key, made) {
  made.setAttribute("data-key", String(key));
  return made;
}

/** Makes an element's children look like `wanted`. @param {string} id @param {(Node | string)[]} wanted */
function show(id, wanted) {
  const focused = document.activeElement;
  patchChildren(byId(id), wanted.map((it) => (typeof it === "string" ? new Text(it) : it)));
  // An element that has moved among its siblings has lost the focus.
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/** @param {Node} parent @param {Node[]} wanted */
function patchChildren(parent, wanted) {
  const kindOf = (/** @type {Node} */ node) => `${node.nodeName} ${keyOf(node)}`;
  const spare = Map.groupBy([...parent.childNodes].reverse(), kindOf);
  const children = wanted.map((node) => {
    const old = spare.get(kindOf(node))?.pop();
    if (old) patchNode(old, node);
    return old ?? node;
  });
  for (const nodes of spare.values()) nodes.forEach((node) => node.remove());
  let next = parent.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
}

/** @param {Node} old @param {Node} wanted */
function patchNode(old, wanted) {
  if (!(old instanceof HTMLElement || old instanceof SVGElement)) {
    if (old.nodeValue !== wanted.nodeValue && !(patching.keepsSelection && isSelected(old))) old.nodeValue = wanted.nodeValue;
    return;
  }
  const model = /** @type {typeof old} */ (wanted);
  for (const name of old.getAttributeNames()) if (!model.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of model.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  for (const name of HANDLERS) if (old[name] !== model[name]) Object.assign(old, { [name]: model[name] });
  const chosen = model instanceof HTMLSelectElement ? model.selectedIndex : 0;
  patchChildren(old, [...model.childNodes]);
  if (old instanceof HTMLSelectElement && old.selectedIndex !== chosen) old.selectedIndex = chosen;
}

/** @param {Node} node */
function isSelected(node) {
  const selection = getSelection();
  return Boolean(selection && !selection.isCollapsed && selection.containsNode(node, true));
}
