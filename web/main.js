const reconnectDelay = 2000;
const alertTime = 8000;

const nodeHistory = new RateHistory();
/** @type {?Stats} */
let latestStats = null;
/** @type {?Page} */
let currentPage = null;
let isRefreshing = false;
let wantsRefresh = false;
let alertTimer = 0;

/** @param {unknown} error */
function showAlert(error) {
  // The stream of events notices these two as well, and deals with them.
  if (error instanceof Unauthorized || (error instanceof TypeError && !latestStats)) return;
  const alert = byId('alert');
  alert.textContent = error instanceof Error ? error.message : String(error);
  alert.hidden = false;
  clearTimeout(alertTimer);
  alertTimer = setTimeout(() => alert.hidden = true, alertTime);
}

// One at a time, so that a slow daemon is not asked faster than it answers.
async function refreshPage() {
  wantsRefresh = true;
  if (isRefreshing || !latestStats || document.hidden) return;
  isRefreshing = true;
  while (wantsRefresh) {
    wantsRefresh = false;
    await currentPage?.refresh().catch(showAlert);
  }
  isRefreshing = false;
}

/**
 * @param {string} id
 * @return {Promise<string>} The value of the button that closed it.
 */
function runDialog(id) {
  const dialog = /** @type {HTMLDialogElement} */ (byId(id));
  dialog.returnValue = '';
  dialog.showModal();
  return new Promise(resolve => dialog.onclose = () => resolve(dialog.returnValue));
}

function route() {
  // A link brings the token after '#', which a browser sends to no server.
  if (location.hash.startsWith('#token=')) {
    sessionStorage.setItem('token', decodeURIComponent(location.hash.slice('#token='.length)));
    history.replaceState(null, '', '#/');
    /** @type {HTMLDialogElement} */ (byId('sign-in')).close();
  }
  const [, section = '', id = ''] = location.hash.split('/');
  if (section === 'transfers' && id) {
    currentPage = transferPage(id);
  } else if (section === 'peers') {
    currentPage = id ? peerPage(id) : peersPage();
  } else {
    currentPage = section === 'roots' ? rootsPage() : overviewPage();
  }
  document.querySelectorAll('nav a').forEach(link => {
    link.removeAttribute('aria-current');
    if (link.getAttribute('href') === `#/${section}`) link.setAttribute('aria-current', 'page');
  });
  byId('alert').hidden = true;
  byId('main').replaceChildren(...currentPage.nodes);
  refreshPage();
}

/** @param {boolean} isDark */
function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? 'dark' : 'light';
  byId('theme').textContent = isDark ? 'Light theme' : 'Dark theme';
}

/**
 * @param {string} tone
 * @param {string} text
 */
function showLink(tone, text) {
  byId('link').className = `badge ${tone}`;
  patch(byId('link'), [text]);
}

async function signIn() {
  const input = /** @type {HTMLInputElement} */ (byId('token'));
  byId('token-error').hidden = !sessionStorage.getItem('token');
  showLink('waiting', 'signed out');
  await runDialog('sign-in');
  if (input.value) sessionStorage.setItem('token', input.value.trim());
  input.value = '';
}

async function followNode() {
  if (!sessionStorage.getItem('token')) throw new Unauthorized();
  const node = await ask('node');
  byId('identity').textContent = `${tailOf(node.peer)} · ${node.version}`;
  await readEvents((name, data) => {
    if (name !== 'stats') return;
    latestStats = data;
    nodeHistory.add(data, Date.parse(data.time));
    showLink('moving', 'live');
    refreshPage();
  });
}

async function stayConnected() {
  for (;;) {
    const error = await followNode().catch(caught => caught);
    latestStats = null;
    if (error instanceof Unauthorized) {
      await signIn();
    } else {
      showLink('stalled', 'disconnected');
      await new Promise(resolve => setTimeout(resolve, reconnectDelay));
    }
  }
}

const prefersDark = matchMedia('(prefers-color-scheme: dark)');
const followTheme = () =>
  setTheme((localStorage.getItem('theme') ?? (prefersDark.matches ? 'dark' : '')) === 'dark');
prefersDark.onchange = followTheme;
byId('theme').onclick = () => {
  localStorage.setItem(
    'theme', document.documentElement.dataset.theme === 'dark' ? 'light' : 'dark'
  );
  followTheme();
};
byId('main').onclick = ({target}) => {
  if (target instanceof HTMLElement && target.dataset.action)
    steerTransfer(target).catch(showAlert).finally(refreshPage);
};
window.onhashchange = () => {
  route();
  byId('main').focus({preventScroll: true});
};
document.onvisibilitychange = refreshPage;
followTheme();
route();
stayConnected();
