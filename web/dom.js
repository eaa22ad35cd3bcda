'use strict';

// The scripts in this folder are joined into one. Text enters the page only through text nodes, so
// nothing that a peer or a file name says can become markup.

/** @typedef {Node|string} Child */
/** @typedef {{nodes: Child[], refresh: () => Promise<void>}} Page */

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
      for (const {name} of [...present.attributes]) {
        if (!wanted.hasAttribute(name)) present.removeAttribute(name);
      }
      for (const {name, value} of [...wanted.attributes]) {
        if (name === 'style' && present instanceof HTMLElement) {
          present.style.cssText = value;
        } else if (present.getAttribute(name) !== value) {
          present.setAttribute(name, value);
        }
      }
      patch(present, [...wanted.childNodes]);
    } else if (!present.isEqualNode(wanted)) {
      target.replaceChild(wanted, present);
    }
  });
  while (target.childNodes.length > children.length) target.lastChild?.remove();
}

/**
 * @param {string} title
 * @param {Child[]} beside
 * @param {Child[]} content
 */
function card(title, beside, ...content) {
  const head = element('div', {class: 'head'}, element('h2', {}, title), ...beside);
  return element('section', {class: 'card', 'aria-label': title}, head, ...content);
}

/** @param {string} state */
function badge(state) {
  return element('span', {class: `badge ${state}`}, state.toLowerCase());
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
  return element(
    'dl', {},
    ...pairs.flatMap(([name,
                       value]) => value ? [element('dt', {}, name), element('dd', {}, value)] : [])
  );
}

/**
 * A table whose rows follow their keys, so that a button never slips under the pointer or the
 * focus to another row.
 * @template Item
 */
class LiveTable {
  /**
   * @param {{title: string, cell: (item: Item) => Child[], style?: string}[]} columns
   * @param {(item: Item, at: number) => string} keyOf
   * @param {string} ifEmpty
   */
  constructor(columns, keyOf, ifEmpty) {
    this.columns = columns;
    this.keyOf = keyOf;
    /** @type {Map<string, HTMLElement>} */
    this.rows = new Map();
    this.body = element('tbody');
    const titles =
      columns.map(({title, style = ''}) => element('th', {scope: 'col', class: style}, title));
    this.table =
      element('table', {hidden: ''}, element('thead', {}, element('tr', {}, ...titles)), this.body);
    this.empty = element('p', {class: 'empty', hidden: ''}, ifEmpty);
    this.node = element('div', {class: 'scroll'}, this.table, this.empty);
  }

  /** @param {Item[]} items */
  show(items) {
    const rows = new Map(items.map((item, at) => {
      const key = this.keyOf(item, at);
      const row = this.rows.get(key) ?? element('tr', {'data-key': key});
      patch(
        row, this.columns.map(({cell, style = ''}) => element('td', {class: style}, ...cell(item)))
      );
      return [key, row];
    }));
    const focused = document.activeElement;
    for (const [key, row] of this.rows) {
      if (!rows.has(key)) row.remove();
    }
    [...rows.values()].forEach((row, at) => {
      if (this.body.children[at] !== row)
        this.body.insertBefore(row, this.body.children[at] ?? null);
    });
    if (focused instanceof HTMLElement && focused !== document.activeElement)
      focused.focus({preventScroll: true});
    this.rows = rows;
    this.table.hidden = items.length === 0;
    this.empty.hidden = items.length > 0;
  }
}

// Buttons for a list that is shown a page at a time.
class Pager {
  /**
   * @param {number} size
   * @param {() => void} onTurn
   */
  constructor(size, onTurn) {
    this.size = size;
    this.offset = 0;
    this.total = 0;
    this.position = element('span', {class: 'quiet'});
    /** @type {[string, () => number][]} */
    const turns = [
      ['First', () => 0], ['Previous', () => this.offset - size],
      ['Next', () => this.offset + size], ['Last', () => this.total]
    ];
    this.buttons = turns.map(([label, wanted]) => {
      const button = element('button', {type: 'button'}, label);
      button.onclick = () => {
        this.offset = wanted();
        this.setTotal(this.total);
        onTurn();
      };
      return button;
    });
    this.node = element('div', {class: 'pager', hidden: ''}, this.position, ...this.buttons);
  }

  /** @param {number} total */
  setTotal(total) {
    const last = Math.max(0, Math.ceil(total / this.size) - 1) * this.size;
    this.total = total;
    this.offset = Math.max(0, Math.min(this.offset, last));
    this.node.hidden = last === 0;
    const end = Math.min(this.offset + this.size, total);
    this.position.textContent =
      `${formatCount(this.offset + 1)}–${formatCount(end)} of ${formatCount(total)}`;
    // Not `disabled`, which would take the focus away.
    this.buttons.forEach(
      (button, at) =>
        button.setAttribute('aria-disabled', String(this.offset === (at < 2 ? 0 : last)))
    );
  }

  /**
   * @template Item
   * @param {Item[]} items
   */
  pageOf(items) {
    this.setTotal(items.length);
    return items.slice(this.offset, this.offset + this.size);
  }
}
