// The nodes that share this node's catalog.

/** @type {Column<FleetNode>[]} */
const fleetColumns = [
  {
    title: 'Node',
    style: 'what',
    cell: one => [one.host + (one.this ? ' (this node)' : ''), under(mono(one.peer ?? ''))]
  },
  {
    title: 'State',
    style: 'state',
    cell: ({live}) => [live ? badge('moving', 'live') : badge('stalled', 'silent')]
  },
  {title: 'Unfinished transfers', style: 'fact', cell: one => [transferCounts(one)]},
  {title: 'Last heard', style: 'fact', cell: one => [one.live ? 'now' : formatAge(one.last_heard)]},
  {title: 'Version', style: 'fact', cell: one => [one.version]},
];

// It is hidden outside a fleet.
class FleetCard {
  constructor() {
    this.table = new LiveTable('fleet', fleetColumns, one => `${one.host} ${one.peer}`);
    this.node = card('Fleet', [], this.table.node);
    this.node.hidden = true;
  }

  async refresh() {
    /** @type {{nodes: FleetNode[]}} */
    const {nodes} = await ask('fleet');
    this.node.hidden = nodes.length === 0;
    await this.table.show(nodes, '');
  }
}
