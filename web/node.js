// The node itself: how it is reached, and what `dagferry doctor` finds.

const auditTimeout = 600_000;

/**
 * The audit looks at every shared file, so it runs once, and then on request.
 * @type {{at: number, findings: ?Finding[], failure: string, isRunning: boolean}}
 */
const audit = {
  at: 0,
  findings: null,
  failure: '',
  isRunning: false
};

async function runAudit() {
  if (audit.isRunning) return;
  audit.isRunning = true;
  try {
    audit.findings = (await ask('audit', auditTimeout)).findings;
    audit.failure = '';
  } catch (error) {
    audit.findings = null;
    audit.failure = error instanceof Error ? error.message : String(error);
  }
  audit.at = daemon.now();
  audit.isRunning = false;
  refreshPage();
}

/** @return {Child[]} */
function auditOutcome() {
  if (audit.isRunning) return [element('p', {class: 'quiet'}, 'Checking…')];
  if (!audit.findings)
    return [element('p', {class: 'error'}, `The check failed: ${audit.failure}.`)];
  const count = audit.findings.length === 0 ?
    'All was well' :
    `There were ${countOf(audit.findings.length, 'finding')}`;
  const findings = audit.findings.map(
    ({severity, message, remedy}) => element(
      'div', {class: 'finding'}, badge(severity === 'fault' ? 'stalled' : 'paused', severity),
      element('div', {}, asSentence(message), under(`To do: ${remedy}.`))
    )
  );
  return [
    element('p', {}, `${count.replace('were 1 ', 'was 1 ')} at ${formatClock(audit.at)}.`),
    ...findings
  ];
}

/** @param {NodeInfo} node */
function howItIsReached({reach}) {
  const ways = Object.values(reach);
  if (ways.includes('public')) return 'from the internet, if no firewall is in the way';
  if (ways.includes('relay')) return 'from the internet, through a relay';
  const advice = 'For other peers, give “dagferry serve” a --relay';
  if (ways.includes('private')) return `from the local network. ${advice}, or forward its port`;
  return ways.length > 0 ? `from this machine only. ${advice}, or another --listen` : 'not at all';
}

/** @param {NodeInfo} node */
function nodeSummary(node) {
  return details([
    ['Peer ID', mono(node.peer)],
    ['Reached', howItIsReached(node)],
    ['Offers to', whoMayFetch(node.access)],
    ['Pushes', node.accepts_pushes ? 'accepted' : 'refused'],
    ['Version', node.version],
    ['Started', formatTime(node.started)],
    ['Disk', `${formatSize(node.repo_bytes)} in the repo, and ${formatSize(node.free_bytes)} free`],
  ]);
}

/** @type {Column<[string, string]>[]} */
const addressColumns = [
  {title: 'Address', style: 'what', cell: ([address]) => [mono(address)]},
  {title: 'Reached from', style: 'fact', cell: ([, reach]) => [inWords('reach', reach)]},
  {
    title: 'Controls',
    style: 'controls',
    cell: ([address]) => [element('div', {class: 'actions'}, copyButton('Copy', address, address))]
  },
];

/** @return {Page} */
function nodePage() {
  const summary = element('div');
  const findings = element('div');
  const addresses = new LiveTable('addresses', addressColumns, ([address]) => address);
  const again = actionButton('Check again', '', async () => void runAudit());
  const refresh = async () => {
    if (audit.at === 0) runAudit();
    /** @type {NodeInfo} */
    const node = await ask('node');
    patch(summary, [nodeSummary(node)]);
    patch(findings, auditOutcome());
    await addresses.show(Object.entries(node.reach), 'The node does not listen.');
  };
  return {
    nodes: [
      element('h1', {class: 'unseen'}, 'Node'), card('This node', [], summary),
      card('Addresses', [], addresses.node),
      card('Doctor', [element('div', {class: 'actions'}, again)], findings)
    ],
    refresh
  };
}
