const nodeHistory = new RateHistory();

/**
 * Many transfers beside few requests is the sign of transfers that are stuck.
 * @param {Stats} stats
 */
function liveCounts({conditions, requests, connections}) {
  const {moving = 0, waiting = 0, paused = 0, pausing = 0, stalled = 0} = conditions;
  const rows =
    Object.entries({Moving: moving, Waiting: waiting, Paused: paused + pausing, Stalled: stalled});
  const most = Math.max(1, ...rows.map(([, count]) => count));
  const cells = rows.flatMap(
    ([label, count]) =>
      [element('span', {}, label), bar(count / most, label.toLowerCase()),
       element('span', {}, formatCount(count))]
  );
  return [
    element(
      'div', {class: 'figures'}, figure('Transfers', formatCount(sumOf(conditions))),
      figure('Requests', formatCount(sumOf(requests))),
      figure('Connections', formatCount(connections))
    ),
    element('div', {class: 'counts'}, ...cells),
  ];
}

/** @return {Page} */
function overviewPage() {
  const traffic = new TrafficCards(nodeHistory);
  const counts = element('div');
  const transfers = new TransferList(
    '', [actionButton('Fetch', '', startFetch), actionButton('Prune', '', pruneTransfers)]
  );
  const fleet = new FleetCard();
  const refresh = async () => {
    if (daemon.stats) {
      traffic.show(daemon.stats);
      patch(counts, liveCounts(daemon.stats));
    }
    await Promise.all([fleet.refresh(), transfers.refresh()]);
  };
  const cards = element('div', {class: 'row'}, card('Unfinished', [], counts), ...traffic.nodes);
  const title = element('h1', {class: 'unseen'}, 'Overview');
  return {nodes: [title, cards, fleet.node, transfers.node], refresh};
}
