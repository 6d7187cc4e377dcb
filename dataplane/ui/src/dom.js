// Builds elements. A string only ever becomes a text node or an attribute's value, and never markup.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[] | (Leaf | Leaf[])[]} Content */
/** @typedef {Record<string, string | number | boolean | undefined>} Attributes */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Content[]} content
 */
export function html(tag, attributes = {}, ...content) {
  return furnished(document.createElement(tag), attributes, content);
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {Content[]} content
 */
export function svg(tag, attributes = {}, ...content) {
  return furnished(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, content);
}

/**
 * Gives an element new content, touching only what differs, so that the focus, a selection and scrolling outlast it.
 * Nodes may be reused for others, so the content must have no listeners.
 * @param {Element} element
 * @param {Content[]} content
 */
export function redraw(element, ...content) {
  patch(element, nodes(content));
}

/**
 * @template {Element} Made
 * @param {Made} element
 * @param {Attributes} attributes
 * @param {Content[]} content
 */
function furnished(element, attributes, content) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...nodes(content));
  return element;
}

/** @param {Content[]} content */
function nodes(content) {
  const leaves = content.flat(2).filter((leaf) => leaf || leaf === 0);
  return leaves.map((leaf) => (leaf instanceof Node ? leaf : document.createTextNode(String(leaf))));
}

/**
 * @param {Element} parent
 * @param {Node[]} wanted
 */
function patch(parent, wanted) {
  const present = [...parent.childNodes];
  for (const surplus of present.slice(wanted.length)) surplus.remove();
  for (const [place, node] of wanted.entries()) {
    const old = present[place];
    if (!old) parent.append(node);
    else if (old.isEqualNode(node)) continue;
    else if (old instanceof Element && node instanceof Element && old.tagName === node.tagName) match(old, node);
    else old.replaceWith(node);
  }
}

/**
 * @param {Element} element
 * @param {Element} model
 */
function match(element, model) {
  for (const name of element.getAttributeNames()) if (!model.hasAttribute(name)) element.removeAttribute(name);
  for (const { name, value } of model.attributes) element.setAttribute(name, value);
  patch(element, [...model.childNodes]);
}
