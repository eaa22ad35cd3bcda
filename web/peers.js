const peersPerPage = 100;
const requestsPerPage = 25;

/** @param {string} peer */
function peerLink(peer, text = peer) {
  if (peer === '') return element('span', {}, 'providers');
  return element('a', {class: 'mono', href: `#/peers/${peer}`, title: peer}, text);
}

/** @param {Peer} peer */
function transferCounts({transfers}) {
  return Object.entries(transfers).map(
                                    ([name, count]) => `${formatCount(count)} ${name}`
         ).join(', ') ||
    'none';
}

/** @return {Page} */
function peersPage() {
  const pager = new Pager(peersPerPage, refreshPage);
  /** @type {LiveTable<Peer>} */
  const table = new LiveTable(
    [
      {
        title: 'Peer',
        cell: ({peer, addresses}) =>
          [peerLink(peer, tailOf(peer)),
           element('span', {class: 'under'}, addresses.at(-1) ?? 'not connected')]
      },
      {title: 'Condition', cell: ({condition}) => [badge(condition)]},
      {title: 'Cause', style: 'wide', cell: ({cause}) => [cause ?? '']},
      {title: 'Transfers', cell: peer => [transferCounts(peer)]},
      {title: 'Requests', style: 'number', cell: ({requests}) => [formatCount(sumOf(requests))]},
      {title: 'Sent', style: 'number', cell: peer => [formatSize(peer.sent_bytes)]},
      {title: 'Received', style: 'number', cell: peer => [formatSize(peer.received_bytes)]},
      {title: 'Backlog', style: 'number', cell: peer => [formatSize(peer.backlog_bytes)]},
    ],
    ({peer}) => peer, 'No peer is connected, or has a live transfer.'
  );
  const refresh = async () => table.show(pager.pageOf((await ask('peers')).peers));
  return {nodes: [card('Peers', [], table.node, pager.node)], refresh};
}

/**
 * @param {string} id
 * @return {Page}
 */
function peerPage(id) {
  const title = element('div', {class: 'title'});
  const summary = element('div');
  const traffic = new TrafficCards(new RateHistory());
  const transfers = new TransferList(`peer=${encodeURIComponent(id)}`);
  const pager = new Pager(requestsPerPage, refreshPage);
  /** @type {LiveTable<PeerRequest & {whose: string}>} */
  const requests = new LiveTable(
    [
      {title: 'Request', cell: one => [`${one.id}, ${one.whose}`]},
      {title: 'State', cell: one => [one.state]},
      {title: 'Waiting on', cell: one => [one.waiting_on]},
      {
        title: 'At',
        style: 'wide',
        cell: one => [element('bdi', {}, `${tailOf(one.root)}/${visible(one.path)}`)]
      },
      {title: 'Age', style: 'number', cell: one => [formatDuration(one.age_ms)]},
      {title: 'Sent', style: 'number', cell: one => [formatSize(one.sent_bytes)]},
      {title: 'Received', style: 'number', cell: one => [formatSize(one.received_bytes)]},
      {
        title: 'Transfer',
        cell: one => [one.transfer ? transferLink(one.transfer) : 'plain GraphSync']
      },
    ],
    one => String(one.id), 'No live request.'
  );

  const refresh = async () => {
    /** @type {[Peer & {incoming: PeerRequest[], outgoing: PeerRequest[]}, void]} */
    const [peer] = await Promise.all([ask(`peers/${encodeURIComponent(id)}`), transfers.refresh()]);
    patch(title, [
      element('h1', {}, 'Peer ', element('span', {class: 'mono'}, peer.peer)), badge(peer.condition)
    ]);
    patch(
      summary, [details([
        ['Cause', peer.cause],
        ['Connected', peer.addresses.join(', ') || 'no'],
        ['Last heard', peer.silent_ms === null ? null : `${formatDuration(peer.silent_ms)} ago`],
        ['Transfers', transferCounts(peer)],
        ['Sent', `${formatSize(peer.sent_bytes)} of ${formatSize(peer.queued_bytes)} queued`],
        ['Received', formatSize(peer.received_bytes)],
      ])]
    );
    traffic.history.add(peer, performance.now());
    traffic.show(peer);
    requests.show(pager.pageOf([
      ...peer.incoming.map(one => ({...one, whose: 'theirs'})),
      ...peer.outgoing.map(one => ({...one, whose: 'ours'}))
    ]));
  };
  return {
    nodes: [
      title, element('div', {class: 'row'}, card('Summary', [], summary), ...traffic.nodes),
      card('Requests', [], requests.node, pager.node), transfers.node
    ],
    refresh
  };
}
