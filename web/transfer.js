// One transfer: the parts of its row, and its own page.

const rootsMaxAge = 30_000;
// A peer can ask for a far longer CID, and a page of those would not fit into one URL.
const rootLengthMax = 256;
const speedWindow = 10_000;

/**
 * A Go peer's pull has neither a name nor a size of its own, but its root may have both.
 * @type {Map<string, ?Root>}
 */
const knownRoots = new Map();
let rootsLearntAt = 0;
/** @type {Map<string, {at: number, bytes: number}[]>} */
let progressSamples = new Map();

/**
 * Call it with each list of transfers, before showing them.
 * @param {Transfer[]} transfers
 */
async function learnAbout(transfers) {
  const at = Date.now();
  progressSamples =
    new Map(transfers.filter(one => one.condition === 'moving').map(({id, bytes}) => {
      const recent = (progressSamples.get(id) ?? []).filter(one => at - one.at < speedWindow);
      return [id, [...recent, {at, bytes}]];
    }));
  if (at - rootsLearntAt > rootsMaxAge) {
    knownRoots.clear();
    rootsLearntAt = at;
  }
  const roots = [...new Set(transfers.map(({root}) => root))];
  const cids = roots.filter(cid => cid.length <= rootLengthMax && !knownRoots.has(cid));
  if (cids.length === 0) return;
  /** @type {{shares: Share[]}} */
  const {shares} = await ask(`shares?${queryOf({root: cids.join()})}`);
  for (const cid of cids) knownRoots.set(cid, null);
  for (const root of shares.flatMap(({roots}) => roots).reverse()) knownRoots.set(root.cid, root);
}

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
  const root = knownRoots.get(transfer.root);
  return nameIn(transfer) || (root ? pathIn(root) : '');
}

/** @param {Transfer} transfer */
function stateOf(transfer) {
  return transfer.condition ?? transfer.status;
}

/**
 * @param {Transfer} transfer
 * @param {?number=} total
 */
function timingOf({id, bytes, created, finished}, total) {
  if (finished) return `ended ${formatAge(finished)}`;
  const [first] = progressSamples.get(id) ?? [];
  const elapsed = first ? Date.now() - first.at : 0;
  if (elapsed < 1500 || bytes <= first.bytes) return `opened ${formatAge(created)}`;
  const rate = 1000 * (bytes - first.bytes) / elapsed;
  const left = total ? `, ${formatDuration(1000 * (total - bytes) / rate)} left` : '';
  return formatRate(rate) + left;
}

/** @param {Transfer} transfer */
function progressOf(transfer) {
  const total = transfer.total_bytes ?? knownRoots.get(transfer.root)?.bytes;
  return [
    formatSize(transfer.bytes) + (total ? ` of ${formatSize(total)}` : ''),
    bar(total ? transfer.bytes / total : 0, stateOf(transfer)), under(timingOf(transfer, total))
  ];
}

/** @param {string} id */
function cancelTransfer(id) {
  const warning = element('p', {}, 'It ends for good, on both sides. What was verified is kept.');
  return askAndAct(
    {
      title: `Cancel transfer ${id}?`,
      content: [warning],
      confirm: 'Cancel transfer',
      keep: 'Keep it'
    },
    () => post(`transfers/${id}/cancel`)
  );
}

/**
 * Each action has a place of its own, so that a click means the same whatever has just happened.
 * @param {Transfer} transfer
 */
function controlsFor({id, finished, waiting_on, condition}) {
  const isPaused = waiting_on === 'pause' || condition === 'pausing';
  const steer = (/** @type {string} */ label, /** @type {boolean} */ isOn) =>
    actionButton(label, id, () => post(`transfers/${id}/${label.toLowerCase()}`), isOn);
  const buttons = () =>
    [steer('Pause', !isPaused), steer('Resume', isPaused), steer('Restart', !isPaused),
     actionButton('Cancel', id, () => cancelTransfer(id))];
  return element('div', {class: 'actions'}, ...(finished ? [] : buttons()));
}

/** @param {Transfer} one */
function transferSummary(one) {
  const route = one.route ? `, ${inWords('route', one.route)}` : '';
  const how = `, over ${inWords('protocol', one.protocol)}${route}`;
  const root = knownRoots.get(one.root) ? shareLink(one.root, mono(one.root)) : mono(one.root);
  return details([
    ['Now', one.cause],
    ['Next', one.next],
    [one.finished ? 'Cause' : 'Last trouble', one.error?.message ?? null],
    ['Progress', element('div', {}, ...progressOf(one))],
    ['What', element('span', {}, `${kindOf(one)} `, sourceText(one.peer, one.peer), how)],
    ['Node', one.node],
    ['Name', nameOf(one) && pathText(nameOf(one))],
    ['Root', root],
    ['Over the network', formatSize(one.wire_bytes)],
    ['Restarts', String(one.restarts)],
    ['Opened', formatTime(one.created)],
    ['Deadline', one.deadline && formatTime(one.deadline)],
    ['Ended', one.finished && formatTime(one.finished)],
  ]);
}

/**
 * @param {string} id
 * @return {Page}
 */
function transferPage(id) {
  const title = element('div', {class: 'title'});
  const summary = element('div');
  /** @type {LiveTable<TimelineEntry & {key: string}>} */
  const timeline = new LiveTable(
    'timeline',
    [
      {title: 'Time', cell: ({time}) => [formatTime(time)]},
      {title: 'Event', cell: ({event, message}) => [inWords('event', event), under(message)]},
    ],
    ({key}) => key
  );
  const refresh = async () => {
    /** @type {?(Transfer & {timeline: TimelineEntry[]})} */
    const one = await askIfThere(`transfers/${encodeURIComponent(id)}`);
    if (!one) throw new Error(`this node has no transfer ${id}. It may have been pruned`);
    await learnAbout([one]);
    patch(title, [heading('Transfer ', mono(one.id)), badge(stateOf(one)), controlsFor(one)]);
    patch(summary, [transferSummary(one)]);
    const entries = one.timeline.map((entry, at) => ({...entry, key: String(at)}));
    await timeline.show(entries, 'Nothing has happened yet.');
  };
  const cards = [card('Summary', [], summary), card('Timeline', [], timeline.node)];
  return {nodes: [title, element('div', {class: 'row'}, ...cards)], refresh};
}
