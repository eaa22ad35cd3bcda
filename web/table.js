/**
 * @template Item
 * @typedef {{title: string, cell: (item: Item) => Child[], style?: string}} Column
 */

/**
 * A table that follows the daemon. While the pointer or the keyboard's focus is in it, it is held:
 * its rows keep their places and sizes, and only their content changes.
 * @template Item
 */
class LiveTable {
  /**
   * @param {string} kind The class that lays out its columns.
   * @param {Column<Item>[]} columns
   * @param {(item: Item) => string} keyOf
   * @param {(key: string) => Promise<?Item>} lookUp For a held row that has left the list.
   */
  constructor(kind, columns, keyOf, lookUp = async () => null) {
    this.columns = columns;
    this.keyOf = keyOf;
    this.lookUp = lookUp;
    /** @type {Map<string, HTMLElement>} */
    this.rows = new Map();
    /** @type {HTMLElement[]} */
    this.pinned = [];
    this.view = '';
    this.body = element('tbody');
    const titles =
      columns.map(({title, style = ''}) => element('th', {scope: 'col', class: style}, title));
    const head = element('thead', {}, element('tr', {}, ...titles));
    this.table = element('table', {class: kind, hidden: ''}, head, this.body);
    this.empty = element('p', {class: 'empty', hidden: ''});
    this.news = element('button', {type: 'button', class: 'news', hidden: ''}, 'Show new rows');
    this.node = element('div', {class: 'list'}, this.table, this.empty, this.news);
    this.news.onclick = () => {
      this.view = '';
      refreshPage();
    };
    for (const name of ['pointerenter', 'focusin'])
      this.body.addEventListener(name, () => this.pin());
    for (const name of ['pointerleave', 'focusout']) {
      this.body.addEventListener(name, () => setTimeout(() => this.isHeld() || this.release()));
    }
    this.resizing = new ResizeObserver(() => this.followWidth());
    this.resizing.observe(this.node);
    this.width = 0;
  }

  isHeld() {
    return this.body.matches(':hover, :has(:focus-visible)');
  }

  // The rows above and the cards above would push a row just as a new one does.
  pin() {
    if (this.pinned.length > 0) return;
    const cards = [...byId('content').children];
    const above = cards.slice(0, cards.findIndex(one => one.contains(this.node)));
    this.pinned = /** @type {HTMLElement[]} */ ([...above, ...this.rows.values()]);
    const heights = this.pinned.map(one => one.getBoundingClientRect().height);
    this.pinned.forEach((one, at) => one.style.cssText = `height:${heights[at]}px;overflow-y:clip`);
  }

  unpin() {
    for (const one of this.pinned.splice(0)) one.style.cssText = '';
  }

  release() {
    this.unpin();
    if (!this.news.hidden || this.body.querySelector('.gone')) refreshPage();
  }

  followWidth() {
    if (this.width !== this.node.clientWidth) this.unpin();
    this.width = this.node.clientWidth;
  }

  /**
   * @param {Item[]} items
   * @param {Child[]} ifEmpty
   */
  async show(items, ...ifEmpty) {
    const listed = new Map(items.map(item => [this.keyOf(item), item]));
    const isHeld = () => this.isHeld() && this.view === location.hash;
    const absent = isHeld() ? [...this.rows.keys()].filter(key => !listed.has(key)) : [];
    const found = new Map(await Promise.all(
      absent.map(async key => /** @type {[string, ?Item]} */ ([key, await this.lookUp(key)]))
    ));
    this.news.hidden = !isHeld() || [...listed.keys()].every(key => this.rows.has(key));
    if (isHeld()) {
      this.pin();
      for (const [key, row] of this.rows) this.fill(row, listed.get(key) ?? found.get(key));
      return;
    }
    this.unpin();
    this.arrange(listed);
    this.view = location.hash;
    this.table.hidden = items.length === 0;
    this.empty.hidden = items.length > 0;
    patch(this.empty, ifEmpty);
  }

  /**
   * @param {HTMLElement} row
   * @param {?Item=} item
   */
  fill(row, item) {
    row.classList.toggle('gone', !item);
    if (!item) {
      row.querySelectorAll('[data-action]').forEach(one => one.setAttribute('data-action', 'off'));
      return;
    }
    const cells =
      this.columns.map(({title, cell, style = ''
                       }) => element('td', {class: style, 'data-title': title}, ...cell(item)));
    patch(row, cells);
  }

  /** @param {Map<string, Item>} listed */
  arrange(listed) {
    const focused = document.activeElement;
    for (const [key, row] of this.rows) {
      if (!listed.has(key)) row.remove();
    }
    this.rows = new Map([...listed].map(([key, item], at) => {
      const row = this.rows.get(key) ?? element('tr', {'data-key': key});
      this.fill(row, item);
      const there = this.body.children[at] ?? null;
      if (there !== row) this.body.insertBefore(row, there);
      return [key, row];
    }));
    if (focused instanceof HTMLElement && focused !== document.activeElement)
      focused.focus({preventScroll: true});
  }
}

// Buttons for a list that is shown a page at a time.
class Pager {
  /** @param {string} name Its place in the URL. */
  constructor(name = 'page') {
    this.name = name;
    this.size = 50;
    this.last = 1;
    this.position = element('span', {class: 'quiet'});
    /** @type {[string, () => number][]} */
    const turns = [
      ['First', () => 1], ['Previous', () => this.page() - 1], ['Next', () => this.page() + 1],
      ['Last', () => this.last]
    ];
    this.buttons = turns.map(([label, wanted]) => {
      const button = element('button', {type: 'button'}, label);
      button.onclick = () => this.turnTo(wanted());
      return button;
    });
    this.node = element('div', {class: 'pager', hidden: ''}, this.position, ...this.buttons);
  }

  page() {
    const given = viewValue(this.name);
    return /^[1-9]\d{0,6}$/.test(given) ? Number(given) : 1;
  }

  /** @param {number} wanted */
  turnTo(wanted) {
    const page = Math.min(wanted, this.last);
    changeView({[this.name]: page > 1 ? String(page) : ''});
  }

  query() {
    return {offset: (this.page() - 1) * this.size, limit: this.size};
  }

  /** @param {number} total */
  setTotal(total) {
    this.last = Math.max(1, Math.ceil(total / this.size));
    if (this.page() > this.last && this.node.isConnected) this.turnTo(this.last);
    const {offset} = this.query();
    const end = Math.min(offset + this.size, total);
    this.node.hidden = this.last === 1;
    patch(
      this.position, [`${formatCount(offset + 1)}–${formatCount(end)} of ${formatCount(total)}`]
    );
    this.buttons.forEach((button, at) => {
      button.setAttribute('aria-disabled', String(this.page() === (at < 2 ? 1 : this.last)));
    });
  }

  /**
   * @template Item
   * @param {Item[]} items
   */
  pageOf(items) {
    this.setTotal(items.length);
    const {offset} = this.query();
    return items.slice(offset, offset + this.size);
  }
}
