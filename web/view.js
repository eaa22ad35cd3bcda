// The current view. All that chooses it is in the URL, as in #/peers?search=abc&page=2.

/** @typedef {{nodes: Child[], refresh: () => Promise<void>}} Page */

/** @type {?Page} */
let currentPage = null;
/** @type {WeakMap<Page, {wantsMore: boolean, done: Promise<void>}>} */
const refreshes = new WeakMap();

/**
 * Unlike decodeURIComponent(), it leaves a stray '%' alone.
 * @param {string} text
 */
function percentDecode(text) {
  return new URLSearchParams(`text=${text.replace(/[+&]/g, encodeURIComponent)}`).get('text') ?? '';
}

function viewPath() {
  return location.hash.split('?')[0].split('/').slice(1).map(percentDecode);
}

function viewQuery() {
  return new URLSearchParams(location.hash.replace(/^[^?]*/, ''));
}

/** @param {string} name */
function viewValue(name) {
  return viewQuery().get(name) ?? '';
}

/** @param {Record<string, string>} changes */
function changeView(changes) {
  const query = queryOf({...Object.fromEntries(viewQuery()), ...changes});
  const path = location.hash.split('?')[0] || '#/';
  history.replaceState(history.state, '', query ? `${path}?${query}` : path);
  refreshPage();
}

// One at a time, so that a slow daemon is not asked faster than it answers.
function refreshPage() {
  const page = currentPage;
  if (!page || !daemon.isConnected || document.hidden) return Promise.resolve();
  const refresh = refreshes.get(page) ?? {wantsMore: false, done: Promise.resolve()};
  refresh.wantsMore = true;
  if (refreshes.has(page)) return refresh.done;
  refreshes.set(page, refresh);
  return refresh.done = (async () => {
           while (refresh.wantsMore && page === currentPage) {
             refresh.wantsMore = false;
             await refreshOnce(page);
           }
           refreshes.delete(page);
         })();
}

/** @param {Page} page */
async function refreshOnce(page) {
  const error = await page.refresh().catch(caught => caught);
  if (page !== currentPage || error instanceof NoAnswer || error instanceof Unauthorized) return;
  daemon.viewedAt = Date.now();
  // What an earlier answer showed may no longer hold.
  byId('content').hidden = Boolean(error);
  byId('trouble').hidden = !error;
  if (error) patch(byId('trouble-text'), [asSentence(error.message)]);
  byId('main').removeAttribute('aria-busy');
  daemon.showState();
}

/** @param {Page} page */
async function showPage(page) {
  currentPage = page;
  if (daemon.isLive()) daemon.viewedAt = Date.now();
  byId('main').setAttribute('aria-busy', 'true');
  byId('trouble').hidden = true;
  byId('content').hidden = false;
  byId('content').replaceChildren(...page.nodes);
  const top = history.state?.top ?? 0;
  await refreshPage();
  if (page === currentPage) scrollTo({top});
}

/**
 * @param {string} name Its place in the URL.
 * @param {string} label
 */
function searchBox(name, label) {
  const input = element('input', {type: 'search', placeholder: label, 'aria-label': label});
  input.value = viewValue(name);
  input.oninput = () => changeView({[name]: input.value.trim(), page: ''});
  return input;
}
