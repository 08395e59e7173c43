// DOM helpers: element queries, event delegation and in-place patching of the page.

/** Marks a request made by a script, so that the server does not consume the flash message. */
export const BACKGROUND_HEADERS = { "X-Background": "1" };

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @param {ParentNode} root
 * @returns {T[]}
 */
export function queryElements(selector, type, root = document) {
  return [...root.querySelectorAll(selector)].flatMap((element) => (element instanceof type ? [element] : []));
}

/**
 * Calls `handler` for `name` events within `selector`. Delegates to the document, so elements added later match too.
 * @template {keyof DocumentEventMap} K
 * @template {Element} T
 * @param {K} name
 * @param {string} selector
 * @param {new () => T} type
 * @param {(element: T, event: DocumentEventMap[K]) => void} handler
 */
export function addDelegatedListener(name, selector, type, handler) {
  document.addEventListener(name, (event) => {
    const element = event.target instanceof Element && event.target.closest(selector);
    if (element instanceof type) handler(element, event);
  });
}

/**
 * @param {HTMLFormElement} form
 * @returns {URLSearchParams}
 */
export function getFormValues(form) {
  return new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, String(value)]));
}

/**
 * Patches `#content` to match `html`. Existing elements are reused, which preserves checkbox state,
 * input values, focus, open `<details>` and scroll positions.
 * @param {string} html
 */
export function updateContent(html) {
  const newDocument = new DOMParser().parseFromString(html, "text/html");
  const [currentNode, newNode] = [document, newDocument].map((page) => page.getElementById("content"));
  if (!currentNode || !newNode) return;
  const focusedElement = document.activeElement;
  patchNode(currentNode, newNode);
  // Restore focus, which an element loses when its row is moved in the DOM.
  if (focusedElement instanceof HTMLElement) focusedElement.focus({ preventScroll: true });
  document.dispatchEvent(new Event("updated"));
}

/**
 * @param {Node} currentNode
 * @param {Node} newNode
 */
function patchNode(currentNode, newNode) {
  if (!(currentNode instanceof Element && newNode instanceof Element)) {
    if (currentNode.nodeValue !== newNode.nodeValue) currentNode.nodeValue = newNode.nodeValue;
    return;
  }
  for (const name of new Set([...currentNode.getAttributeNames(), ...newNode.getAttributeNames()])) {
    const value = newNode.getAttribute(name);
    if (name === "open" || value === currentNode.getAttribute(name)) continue;
    if (value === null) currentNode.removeAttribute(name);
    else currentNode.setAttribute(name, value);
  }
  patchChildren(currentNode, newNode);
}

/**
 * Patches the children of `currentNode` to match `newNode`, pairing them by node name and id, then by order.
 * @param {Element} currentNode
 * @param {Element} newNode
 */
function patchChildren(currentNode, newNode) {
  /** @type {(node: Node) => string} */
  const getNodeKey = (node) => node.nodeName + (node instanceof Element ? (node.getAttribute("id") ?? "") : "");
  /** @type {Map<string, Node[]>} */
  const unmatchedByKey = new Map();
  for (const child of [...currentNode.childNodes].reverse()) {
    const nodesWithKey = unmatchedByKey.get(getNodeKey(child));
    if (nodesWithKey) nodesWithKey.push(child);
    else unmatchedByKey.set(getNodeKey(child), [child]);
  }
  const children = [...newNode.childNodes].map((child) => {
    const match = unmatchedByKey.get(getNodeKey(child))?.pop();
    if (match) patchNode(match, child);
    return match ?? child;
  });
  for (const unmatchedNode of [...unmatchedByKey.values()].flat()) currentNode.removeChild(unmatchedNode);
  let nextNode = currentNode.firstChild;
  for (const child of children) {
    // Moving an element resets its focus and scroll position, so move the text nodes instead.
    while (child instanceof Element && nextNode instanceof Text) nextNode = nextNode.nextSibling;
    if (child === nextNode) nextNode = nextNode.nextSibling;
    else currentNode.insertBefore(child, nextNode);
  }
}
