'use strict';

// The scripts in this folder are joined into one. Text enters the page only through text nodes, so
// nothing that a peer or a file name says can become markup.

/** @typedef {Node|string} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 * @param {Child[]} children
 * @return {HTMLElementTagNameMap[Tag]}
 */
function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Makes `target`'s children like the given ones. What is alike stays in place, and with it the
 * focus and the selection.
 * @param {Node} target
 * @param {Child[]} children
 */
function patch(target, children) {
  children.forEach((child, at) => {
    const wanted = typeof child === 'string' ? document.createTextNode(child) : child;
    const present = target.childNodes[at];
    if (!present) {
      target.appendChild(wanted);
    } else if (present instanceof Element && wanted instanceof Element &&
               present.tagName === wanted.tagName) {
      copyAttributes(wanted, present);
      patch(present, [...wanted.childNodes]);
    } else if (!present.isEqualNode(wanted)) {
      target.replaceChild(wanted, present);
    }
  });
  while (target.childNodes.length > children.length) target.lastChild?.remove();
}

/**
 * @param {Element} from
 * @param {Element} to
 */
function copyAttributes(from, to) {
  for (const {name} of [...to.attributes]) {
    if (!from.hasAttribute(name)) to.removeAttribute(name);
  }
  for (const {name, value} of [...from.attributes]) {
    // The page's policy allows no style attribute to be set as such.
    if (name === 'style' && to instanceof HTMLElement) {
      to.style.cssText = value;
    } else if (to.getAttribute(name) !== value) {
      to.setAttribute(name, value);
    }
  }
  if (from instanceof HTMLElement && to instanceof HTMLElement) to.onclick = from.onclick;
}

/**
 * When what has the focus leaves the page, the nearest thing that stays gets it.
 * @param {HTMLElement} main
 */
function keepFocusWithin(main) {
  /** @type {EventTarget[]} */
  let trail = [];
  const restore = () => {
    const around = trail.filter(one => one instanceof HTMLElement && one.isConnected);
    if (document.activeElement !== document.body || around[0] === trail[0]) return;
    const places = /** @type {HTMLElement[]} */ (around);
    const link = places.map(one => one.querySelector('a, h1, h2')).find(one => one !== null);
    if (link instanceof HTMLElement) link.focus({preventScroll: true});
  };
  main.addEventListener('focusin', event => trail = event.composedPath());
  new MutationObserver(restore).observe(main, {childList: true, subtree: true});
  document.addEventListener('close', restore, true);
}

/**
 * @param {string} title
 * @param {Child[]} beside
 * @param {Child[]} content
 */
function card(title, beside, ...content) {
  const head = element('div', {class: 'head'}, element('h2', {tabindex: '-1'}, title), ...beside);
  return element('section', {class: 'card', 'aria-label': title}, head, ...content);
}

/** @param {Child[]} content */
function heading(...content) {
  return element('h1', {tabindex: '-1'}, ...content);
}

/**
 * @param {string} tone
 * @param {string} text
 */
function badge(tone, text = tone.toLowerCase()) {
  return element('span', {class: `badge ${tone}`}, text);
}

/** @param {Child[]} content */
function under(...content) {
  return element('span', {class: 'under'}, ...content);
}

/** @param {string} text */
function mono(text) {
  return element('span', {class: 'mono'}, text);
}

/**
 * Each part is isolated, so that a name in Hebrew or Arabic cannot reorder its neighbours.
 * @param {string} path As the daemon has escaped it.
 */
function pathText(path) {
  const parts = path.split('/').flatMap(name => ['/', element('bdi', {}, name)]);
  return element('span', {class: 'path'}, ...parts.slice(1));
}

/**
 * @param {string} label
 * @param {string} value
 */
function figure(label, value, tone = '') {
  return element('div', {class: `figure ${tone}`}, label, element('b', {}, value));
}

/** @param {number} fraction */
function bar(fraction, tone = '') {
  const filled = element('div');
  filled.style.width = `${(100 * Math.min(fraction, 1)).toFixed(1)}%`;
  return element('div', {class: `bar ${tone}`, 'aria-hidden': 'true'}, filled);
}

/**
 * Those without a value are left out.
 * @param {[string, Child|null][]} pairs
 */
function details(pairs) {
  const rows = pairs.flatMap(
    ([name, value]) => value ? [element('dt', {}, name), element('dd', {}, value)] : []
  );
  return element('dl', {}, ...rows);
}
