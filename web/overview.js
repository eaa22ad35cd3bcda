/** @param {Counts} counts */
function sumOf(counts) {
  return Object.values(counts).reduce((sum, count) => sum + count, 0);
}

/**
 * Many channels beside few requests is the sign of transfers that are stuck.
 * @param {Stats} stats
 */
function channelCounts({statuses, conditions, requests, connections}) {
  const rows = [
    ...Object.entries(statuses).map(([label, count]) => ({label, count, tone: 'first'})),
    {label: 'Requests in', count: requests.incoming, tone: 'second'},
    {label: 'Requests out', count: requests.outgoing, tone: 'second'},
  ];
  const most = Math.max(1, ...rows.map(({count}) => count));
  return [
    element(
      'div', {class: 'figures'}, figure('Channels', formatCount(sumOf(statuses)), 'first'),
      figure('Live requests', formatCount(sumOf(requests)), 'second'),
      figure('Stalled', formatCount(conditions.stalled ?? 0)),
      figure('Connections', formatCount(connections))
    ),
    element(
      'div', {class: 'counts'},
      ...rows.flatMap(
        ({label, count, tone}) =>
          [element('span', {}, label), bar(count / most, tone),
           element('span', {}, formatCount(count))]
      )
    ),
  ];
}

/** @return {Page} */
function overviewPage() {
  const traffic = new TrafficCards(nodeHistory);
  const channels = element('div');
  const transfers = new TransferList();
  const refresh = () => {
    if (latestStats) {
      traffic.show(latestStats);
      patch(channels, channelCounts(latestStats));
    }
    return transfers.refresh();
  };
  return {
    nodes: [
      element(
        'div', {class: 'row'}, ...traffic.nodes,
        card('Channels by status, and requests', [], channels)
      ),
      transfers.node
    ],
    refresh
  };
}
