/**
 * @param {string} section
 * @param {string} id
 */
function pageFor(section, id) {
  if (section === 'transfers' && id) return transferPage(id);
  if (section === 'peers') return id ? peerPage(id) : peersPage();
  if (section === 'shares') return id ? sharePage(id) : sharesPage();
  return section === 'node' ? nodePage() : overviewPage();
}

function route() {
  takeTokenFromLink();
  const [section = '', id = ''] = viewPath();
  const list = `#/${section === 'transfers' ? '' : section}`;
  document.querySelectorAll('header nav a').forEach(link => {
    link.removeAttribute('aria-current');
    if (link.getAttribute('href') === list) link.setAttribute('aria-current', 'page');
  });
  byId('trouble-link').setAttribute('href', list);
  showPage(pageFor(section, id.trim()));
}

/** @param {boolean} isDark */
function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? 'dark' : 'light';
  byId('theme').textContent = isDark ? 'Light theme' : 'Dark theme';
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
window.onhashchange = () => {
  route();
  byId('main').focus({preventScroll: true});
};
// A view gets its content late, so the browser cannot scroll back to where it was.
history.scrollRestoration = 'manual';
addEventListener('scrollend', () => {
  if (!byId('main').hasAttribute('aria-busy')) history.replaceState({top: scrollY}, '');
});
document.onvisibilitychange = refreshPage;
followTheme();
keepFocusWithin(byId('main'));
route();
setInterval(() => daemon.showState(), 500);
daemon.stayConnected(stats => {
  nodeHistory.add(stats);
  refreshPage();
});
