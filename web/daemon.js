// The page's link to the daemon, and whether what the page shows is still true.

// The daemon sends its totals every second.
const silenceMax = 4000;
const reconnectDelay = 1000;

class Daemon {
  constructor() {
    /** @type {?Stats} */
    this.stats = null;
    this.heardAt = 0;
    // When the current view was opened, or last got its data.
    this.viewedAt = 0;
    this.isConnected = false;
    this.hasFailed = false;
    this.stream = new AbortController();
  }

  // Its clock, as of its last word.
  now() {
    return this.stats ? Date.parse(this.stats.time) : Date.now();
  }

  isLive() {
    const age = Date.now() - Math.min(this.heardAt, this.viewedAt);
    return this.isConnected && age < silenceMax;
  }

  /** @param {(stats: Stats) => void} onStats */
  async stayConnected(onStats) {
    for (;;) {
      const error = await this.follow(onStats).catch(caught => caught);
      this.isConnected = false;
      this.hasFailed = !(error instanceof Unauthorized);
      this.showState();
      await (this.hasFailed ? new Promise(done => setTimeout(done, reconnectDelay)) : signIn());
    }
  }

  /** @param {(stats: Stats) => void} onStats */
  async follow(onStats) {
    // A frozen daemon and a dead tunnel leave the connection open.
    const stream = this.stream = new AbortController();
    let timer = setTimeout(() => stream.abort(), silenceMax);
    await readEvents(stream.signal, (name, data) => {
      if (name !== 'stats') return;
      clearTimeout(timer);
      timer = setTimeout(() => stream.abort(), silenceMax);
      if (!this.stats) this.viewedAt = Date.now();
      this.stats = data;
      this.heardAt = Date.now();
      this.isConnected = true;
      onStats(data);
    });
  }

  showState() {
    const isLive = this.isLive();
    const isLost = !isLive && (this.hasFailed || this.isConnected);
    const link = byId('link');
    const [tone, text] = isLost ? ['stalled', 'disconnected'] : ['waiting', 'not connected'];
    link.className = `badge ${isLive ? 'moving' : tone}`;
    patch(link, [isLive ? 'live' : text]);
    document.body.classList.toggle('old', !isLive);
    const since = formatClock(Math.min(this.heardAt, this.viewedAt));
    const what = this.stats ? `What you see is from ${since}, and the controls are off. ` : '';
    const notice = isLost ? [`The daemon does not answer. ${what}This page keeps trying.`] : [];
    document.querySelectorAll('.lost').forEach(place => patch(place, notice));
    document.querySelectorAll('[data-action]').forEach(switchControl);
  }
}

const daemon = new Daemon();

async function signIn() {
  const input = /** @type {HTMLInputElement} */ (byId('token'));
  const dialog = /** @type {HTMLDialogElement} */ (byId('sign-in'));
  byId('token-error').hidden = !sessionStorage.getItem('token');
  dialog.showModal();
  await new Promise(resolve => dialog.onclose = resolve);
  if (input.value) sessionStorage.setItem('token', input.value.trim());
  input.value = '';
}

// A link brings the token after '#', which a browser sends to no server.
function takeTokenFromLink() {
  if (!location.hash.startsWith('#token=')) return;
  sessionStorage.setItem('token', percentDecode(location.hash.slice('#token='.length)));
  history.replaceState(null, '', '#/');
  /** @type {HTMLDialogElement} */ (byId('sign-in')).close();
  daemon.stream.abort();
}
