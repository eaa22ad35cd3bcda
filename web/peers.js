/**
 * @param {string} source A peer's ID, a gateway's URL, or nothing in a search.
 * @param {string} text What stands for a peer's ID.
 */
function sourceText(source, text = tailOf(source)) {
  if (!/^\w+$/.test(source)) return element('span', {}, source || 'providers');
  return element('a', {class: 'mono', href: `#/peers/${source}`, title: source}, text);
}

/** @param {Peer|FleetNode} one */
function transferCounts({transfers}) {
  const counts = Object.entries(transfers).map(([name, count]) => `${formatCount(count)} ${name}`);
  return counts.join(', ') || 'none';
}

/** @param {Peer} peer */
function peerBadge({condition, route}) {
  return condition === 'idle' && !route ? badge('idle', 'not connected') : badge(condition);
}

/** @type {Column<Peer>[]} */
const peerColumns = [
  {
    title: 'Peer',
    style: 'what',
    cell: ({peer, addresses}) => [sourceText(peer), under(addresses.at(-1) ?? '')]
  },
  {title: 'Condition', style: 'state', cell: peer => [peerBadge(peer)]},
  {title: 'Cause', style: 'cause', cell: ({cause}) => [cause ?? '']},
  {title: 'Transfers', style: 'fact', cell: peer => [transferCounts(peer)]},
  {
    title: 'Last heard',
    style: 'fact',
    cell: ({last_heard}) => [last_heard ? formatAge(last_heard) : 'never']
  },
  {title: 'Sent', style: 'fact number', cell: peer => [formatSize(peer.sent_bytes)]},
  {title: 'Received', style: 'fact number', cell: peer => [formatSize(peer.received_bytes)]},
];

/** @type {Column<PeerRequest & {whose: string}>[]} */
const requestColumns = [
  {
    title: 'Request',
    style: 'what',
    cell: one =>
      [pathText(`${tailOf(one.root)}/${pathIn(one)}`),
       under(`${one.whose}, `, one.transfer ? transferLink(one.transfer) : 'plain GraphSync')]
  },
  {title: 'Waits for', style: 'fact', cell: one => [inWords('waitingOn', one.waiting_on)]},
  {title: 'Age', style: 'fact number', cell: one => [formatDuration(one.age_ms)]},
  {title: 'Sent', style: 'fact number', cell: one => [formatSize(one.sent_bytes)]},
  {title: 'Received', style: 'fact number', cell: one => [formatSize(one.received_bytes)]},
];

/** @return {Page} */
function peersPage() {
  const pager = new Pager();
  const table = new LiveTable('peers', peerColumns, ({peer}) => peer, id => ask(`peers/${id}`));
  const refresh = async () => {
    /** @type {{peers: Peer[]}} */
    const {peers} = await ask('peers?past=true');
    const wanted = viewValue('search').toLowerCase().replace(/^[.…]+/, '');
    const chosen =
      peers.filter(one => [one.peer, ...one.addresses].join(' ').toLowerCase().includes(wanted));
    await table.show(
      pager.pageOf(chosen),
      peers.length > 0 ? 'No peer matches. Clear the search to see every one.' :
                         'No peer has connected yet. Give one a command from Shares.'
    );
  };
  const list =
    card('Peers', [searchBox('search', 'Part of an ID or an address')], table.node, pager.node);
  return {nodes: [element('h1', {class: 'unseen'}, 'Peers'), list], refresh};
}

/** @param {Peer} peer */
function peerSummary(peer) {
  return details([
    ['Now', peer.cause],
    [
      'Connected',
      peer.route ? `${inWords('route', peer.route)}, at ${peer.addresses.join(', ')}` : 'no'
    ],
    ['Last heard', peer.last_heard && formatAge(peer.last_heard)],
    ['Transfers', transferCounts(peer)],
    ['Sent', `${formatSize(peer.sent_bytes)} of ${formatSize(peer.queued_bytes)} queued`],
    ['Received', formatSize(peer.received_bytes)],
  ]);
}

/**
 * @param {string} id
 * @return {Page}
 */
function peerPage(id) {
  const title = element('div', {class: 'title'});
  const summary = element('div');
  const traffic = new TrafficCards(new RateHistory());
  const transfers = new TransferList(id, []);
  const pager = new Pager('requests');
  const requests = new LiveTable('requests', requestColumns, one => String(one.id));
  const refresh = async () => {
    /** @type {[Peer & {incoming: PeerRequest[], outgoing: PeerRequest[]}, number]} */
    const [peer, count] =
      await Promise.all([ask(`peers/${encodeURIComponent(id)}`), transfers.refresh()]);
    if (!peer.last_heard && count === 0 && viewQuery().toString() === '')
      throw new Error(`this node has no record of the peer ${peer.peer}`);
    patch(title, [heading('Peer ', mono(peer.peer)), peerBadge(peer)]);
    patch(summary, [peerSummary(peer)]);
    traffic.history.add(peer);
    traffic.show(peer);
    const all = [
      ...peer.incoming.map(one => ({...one, whose: 'theirs'})),
      ...peer.outgoing.map(one => ({...one, whose: 'ours'}))
    ];
    await requests.show(pager.pageOf(all), 'There is no live request.');
  };
  const cards = element('div', {class: 'row'}, card('Summary', [], summary), ...traffic.nodes);
  return {
    nodes: [title, cards, transfers.node, card('Requests', [], requests.node, pager.node)],
    refresh
  };
}
