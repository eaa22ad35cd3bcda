// The list of transfers, and starting and pruning them.

/** @type {Record<string, Record<string, string>>} */
const transferFilters = {
  All: {},
  Moving: {condition: 'moving'},
  Waiting: {condition: 'waiting'},
  Paused: {condition: 'pausing,paused'},
  Stalled: {condition: 'stalled'},
  Completed: {status: 'Completed'},
  Failed: {status: 'Failed'},
  Cancelled: {status: 'Cancelled'},
};

/** @type {Column<Transfer>[]} */
const transferColumns = [
  {
    title: 'Transfer',
    style: 'what',
    cell: one =>
      [pathText(lastPartOf(nameOf(one)) || tailOf(one.root)),
       under(transferLink(one.id), ` ${kindOf(one)} `, sourceText(one.peer))]
  },
  {title: 'Condition', style: 'state', cell: one => [badge(stateOf(one))]},
  {title: 'Progress', style: 'progress', cell: progressOf},
  {title: 'Cause', style: 'cause', cell: one => [one.cause ?? one.error?.message ?? '']},
  {title: 'Controls', style: 'controls', cell: one => [controlsFor(one)]},
];

// The server filters and pages, so the size of the journal costs the page nothing.
class TransferList {
  /**
   * @param {string} peer Only its transfers, unless this is empty.
   * @param {Child[]} controls
   */
  constructor(peer, controls) {
    this.peer = peer;
    this.pager = new Pager();
    this.table = new LiveTable(
      'transfers', transferColumns, one => one.id, id => askIfThere(`transfers/${id}`)
    );
    this.buttons = Object.keys(transferFilters).map(label => {
      const button = element('button', {type: 'button'}, label);
      button.onclick = () =>
        changeView({show: label === 'All' ? '' : label.toLowerCase(), page: ''});
      return button;
    });
    const filters = element(
      'div', {class: 'filters', role: 'group', 'aria-label': 'Filters'}, ...this.buttons,
      searchBox('id', 'Start of an ID')
    );
    const actions = element('div', {class: 'actions'}, ...controls);
    this.node = card('Transfers', [actions], filters, this.table.node, this.pager.node);
  }

  /** @return {Promise<number>} How many the filters choose. */
  async refresh() {
    const isShown = (/** @type {string} */ label) => label.toLowerCase() === viewValue('show');
    const filter = Object.keys(transferFilters).find(isShown) ?? 'All';
    for (const one of this.buttons)
      one.setAttribute('aria-pressed', String(one.textContent === filter));
    const id = viewValue('id');
    const query =
      {...transferFilters[filter], ...this.pager.query(), peer: this.peer, id, order: 'newest'};
    /** @type {{total: number, transfers: Transfer[]}} */
    const {total, transfers} = await ask(`transfers?${queryOf(query)}`);
    await learnAbout(transfers);
    this.pager.setTotal(total);
    await this.table.show(transfers, this.whyEmpty(id !== '' || filter !== 'All'));
    return total;
  }

  /** @param {boolean} isFiltered */
  whyEmpty(isFiltered) {
    if (isFiltered)
      return 'No transfer matches. Choose All, and clear the search, to see every one.';
    if (this.peer) return 'There is no transfer with this peer.';
    return 'There are no transfers yet. Start one with Fetch, or give a peer a command from Shares.';
  }
}

async function startFetch() {
  const content = [
    field('What', textInput('root', {required: ''}), 'A ticket, a CID, a link or @NAME.'),
    field(
      'From', textInput('addresses'),
      'Addresses of peers or gateways. With none, and no ticket, the IPFS network is asked for providers.'
    ),
    field(
      'To', textInput('output', {required: '', placeholder: '/srv/dagferry/copy'}),
      'The file or folder to make, on the daemon’s machine.'
    ),
    field('Update it, if it is there', element('input', {type: 'checkbox', name: 'update'})),
  ];
  /** @type {?Transfer} */
  const started = await askAndAct(
    {title: 'Fetch', content, confirm: 'Start fetching'},
    values => post('transfers', {
      direction: 'pull',
      // A ticket comes as a command.
      root: values.root?.replace(/^dagferry\s+get\s+/, ''),
      addresses: values.addresses?.split(/[\s,]+/).filter(Boolean) ?? [],
      search: !values.addresses,
      output: values.output,
      update: 'update' in values,
    })
  );
  if (started) location.hash = `#/transfers/${started.id}`;
}

async function pruneTransfers() {
  const content = [
    element('p', {}, 'The node forgets finished transfers. Their data stays.'),
    field(
      'Which',
      choice(
        'status',
        [
          ['Completed', 'Completed'], ['Failed', 'Failed'], ['Cancelled', 'Cancelled'],
          ['All that have finished', '']
        ]
      )
    ),
    field(
      'Ended',
      choice(
        'older_than',
        [
          ['At any time', ''], ['Over an hour ago', '1h'], ['Over a day ago', '24h'],
          ['Over a week ago', '7d']
        ]
      )
    ),
  ];
  const done = await askAndAct(
    {title: 'Prune transfers', content, confirm: 'Prune', keep: 'Keep them'},
    values => post(`transfers/prune?${queryOf(values)}`)
  );
  if (done) tell(`Pruned ${countOf(done.pruned, 'transfer')}.`);
}
