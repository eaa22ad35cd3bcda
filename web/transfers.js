const transfersPerPage = 50;
const transferFilters = [
  ['All', ''], ['Moving', 'condition=moving'], ['Waiting', 'condition=waiting'],
  ['Paused', 'condition=pausing,paused'], ['Stalled', 'condition=stalled'],
  ['Completed', 'status=Completed'], ['Failed', 'status=Failed'], ['Cancelled', 'status=Cancelled']
];

/** @param {string} id */
function transferLink(id) {
  return element('a', {class: 'mono', href: `#/transfers/${id}`}, id);
}

/** @param {Transfer} transfer */
function kindOf({direction, role}) {
  if (direction === 'pull') return role === 'initiator' ? 'get from' : 'serve to';
  return role === 'initiator' ? 'push to' : 'push from';
}

/** @param {Transfer} transfer */
function nameOf(transfer) {
  return visible(transfer.name || (rootPaths.get(transfer.root) ?? ''));
}

/** @param {Transfer} transfer */
function stateOf(transfer) {
  return transfer.condition ?? transfer.status;
}

/** @param {Transfer} transfer */
function progressOf(transfer) {
  const total = transfer.total_bytes ?? rootSizes.get(transfer.root);
  const text = formatSize(transfer.bytes) + (total ? ` of ${formatSize(total)}` : '');
  return [text, bar(total ? transfer.bytes / total : 0, stateOf(transfer))];
}

/**
 * Pause and resume share a button, so that the focus stays on it.
 * @param {Transfer} transfer
 */
function controlsFor({id, finished, waiting_on, condition}) {
  const isPaused = waiting_on === 'pause' || condition === 'pausing';
  const labels = finished ? [] : [isPaused ? 'Resume' : 'Pause', 'Restart', 'Cancel'];
  return element(
    'div', {class: 'actions'},
    ...labels.map(
      label => element(
        'button', {
          type: 'button',
          class: label === 'Cancel' ? 'danger' : '',
          'aria-label': `${label} ${id}`,
          'aria-disabled': String(label === 'Restart' && isPaused),
          'data-action': label.toLowerCase(),
          'data-transfer': id,
        },
        label
      )
    )
  );
}

/** @param {HTMLElement} button One of controlsFor(). */
async function steerTransfer(button) {
  const {action, transfer} = button.dataset;
  if (button.getAttribute('aria-disabled') === 'true') return;
  if (action === 'cancel') {
    byId('confirm-title').textContent = `Cancel transfer ${transfer}?`;
    if (!await runDialog('confirm')) return;
  }
  await ask(`transfers/${transfer}/${action}`, 'POST');
}

// The server filters and pages, so the size of the journal costs the page nothing.
class TransferList {
  constructor(query = '') {
    this.query = query;
    this.filter = '';
    this.pager = new Pager(transfersPerPage, refreshPage);
    /** @type {LiveTable<Transfer>} */
    this.table = new LiveTable(
      [
        {
          title: 'Transfer',
          cell: one => [transferLink(one.id), element('span', {class: 'under'}, one.status)]
        },
        {
          title: 'What',
          style: 'name',
          cell: one =>
            [element(
               'bdi', {title: nameOf(one) || one.root},
               nameOf(one).split('/').at(-1) || tailOf(one.root)
             ),
             element(
               'span', {class: 'under'}, `${kindOf(one)} `, peerLink(one.peer, tailOf(one.peer))
             )]
        },
        {title: 'Progress', cell: progressOf},
        {title: 'Condition', cell: one => [badge(stateOf(one))]},
        {title: 'Cause', style: 'wide', cell: one => [one.cause ?? one.error?.message ?? '']},
        {title: 'Controls', style: 'number', cell: one => [controlsFor(one)]},
      ],
      one => one.id, 'No transfer matches.'
    );

    const buttons = transferFilters.map(([label, filter]) => {
      const button = element('button', {type: 'button', 'aria-pressed': String(!filter)}, label);
      button.onclick = () => {
        for (const other of buttons) other.setAttribute('aria-pressed', String(other === button));
        this.filter = filter;
        this.startOver();
      };
      return button;
    });
    this.search = element(
      'input',
      {type: 'search', placeholder: 'Start of an ID', 'aria-label': 'Start of a transfer ID'}
    );
    this.search.oninput = () => this.startOver();
    const filters = element(
      'div', {class: 'filters', role: 'group', 'aria-label': 'Filters'}, ...buttons, this.search
    );
    this.node = card('Transfers', [filters], this.table.node, this.pager.node);
  }

  startOver() {
    this.pager.offset = 0;
    refreshPage();
  }

  /** @return {Promise<void>} */
  async refresh() {
    const id = this.search.value.trim();
    const {offset, size} = this.pager;
    const parts = [
      this.query, this.filter, id && `id=${encodeURIComponent(id)}`,
      `order=newest&offset=${offset}&limit=${size}`
    ];
    /** @type {{total: number, transfers: Transfer[]}} */
    const {total, transfers} = await ask(`transfers?${parts.filter(Boolean).join('&')}`);
    await learnRoots(transfers.map(({root}) => root));
    this.pager.setTotal(total);
    if (this.pager.offset !== offset) return this.refresh();
    this.table.show(transfers);
  }
}

/**
 * @param {string} id
 * @return {Page}
 */
function transferPage(id) {
  const title = element('div', {class: 'title'});
  const summary = element('div');
  /** @type {LiveTable<TimelineEntry>} */
  const timeline = new LiveTable(
    [
      {title: 'Time', cell: ({time}) => [formatTime(time)]},
      {title: 'Event', cell: ({event}) => [event]},
      {title: 'Message', style: 'wide', cell: ({message}) => [message]},
    ],
    (_, at) => String(at), 'Nothing has happened yet.'
  );

  const refresh = async () => {
    /** @type {Transfer & {timeline: TimelineEntry[]}} */
    const one = await ask(`transfers/${encodeURIComponent(id)}`);
    await learnRoots([one.root]);
    patch(title, [
      element('h1', {}, 'Transfer ', element('span', {class: 'mono'}, one.id)), badge(stateOf(one)),
      controlsFor(one)
    ]);
    patch(summary, [details([
            ['Status', one.status],
            ['Waiting on', one.waiting_on && `${one.waiting_on}: ${one.cause}`],
            ['Next', one.next],
            [one.finished ? 'Cause' : 'Last trouble', one.error?.message ?? null],
            ['Progress', element('div', {}, ...progressOf(one))],
            [
              'What',
              element('span', {}, `${kindOf(one)} `, peerLink(one.peer), `, over ${one.protocol}`)
            ],
            ['Name', nameOf(one) && element('bdi', {}, nameOf(one))],
            ['Root', element('span', {class: 'mono'}, one.root)],
            ['Over the network', formatSize(one.wire_bytes)],
            ['Restarts', String(one.restarts)],
            ['Opened', formatTime(one.created)],
            [
              one.finished ? 'Finished' : 'Deadline',
              [one.finished, one.deadline].flatMap(time => time ? [formatTime(time)] : []).join('')
            ],
          ])]);
    timeline.show(one.timeline);
  };
  return {
    nodes: [
      title,
      element(
        'div', {class: 'row'}, card('Summary', [], summary), card('Timeline', [], timeline.node)
      )
    ],
    refresh
  };
}
