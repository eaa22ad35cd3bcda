const rootsPerPage = 100;
const rootsMaxAge = 30_000;

// A peer's pull has neither a name nor a size of its own, but its root may have both.
/** @type {Map<string, string>} */
const rootPaths = new Map();
/** @type {Map<string, number>} */
const rootSizes = new Map();
let rootsLoadedAt = -Infinity;

/** @return {Promise<Root[]>} */
async function loadRoots() {
  /** @type {{roots: Root[]}} */
  const {roots} = await ask('roots');
  rootsLoadedAt = performance.now();
  for (const {cid, path, bytes} of roots) {
    rootPaths.set(cid, path);
    if (bytes !== null) rootSizes.set(cid, bytes);
  }
  return roots;
}

/** @param {string[]} cids */
async function learnRoots(cids) {
  const isStale = performance.now() - rootsLoadedAt > rootsMaxAge;
  if (isStale && cids.some(cid => !rootPaths.has(cid))) await loadRoots();
}

/** @return {Page} */
function rootsPage() {
  const pager = new Pager(rootsPerPage, refreshPage);
  /** @type {LiveTable<Root>} */
  const table = new LiveTable(
    [
      {title: 'Root', cell: ({cid}) => [element('span', {class: 'mono'}, cid)]},
      {
        title: 'Origin',
        cell: ({origin, complete}) => [origin + (complete === false ? ', partial' : '')]
      },
      {
        title: 'Size',
        style: 'number',
        cell: ({bytes}) => [bytes === null ? '' : formatSize(bytes)]
      },
      {title: 'Path', style: 'wide', cell: ({path}) => [element('bdi', {}, visible(path))]},
    ],
    (_, at) => String(at), 'The repo has no root yet.'
  );
  const refresh = async () => table.show(pager.pageOf(await loadRoots()));
  return {nodes: [card('Roots', [], table.node, pager.node)], refresh};
}
