// The admin API, as docs/openapi.yaml describes it.

/**
 * @typedef {Record<string, number>} Counts
 * @typedef {{code: string, message: string}} Failure
 * @typedef {{queued_bytes: number, sent_bytes: number, received_bytes: number,
 *     backlog_bytes: number, requests: {incoming: number, outgoing: number}}} Traffic
 * @typedef {Traffic & {time: string, connections: number, statuses: Counts,
 *     conditions: Counts}} Stats
 * @typedef {{open: boolean, peers: string[], tokens: number}} Access
 * @typedef {{peer: string, version: string, started: string, addresses: string[],
 *     reach: Record<string, string>, access: Access, accepts_pushes: boolean, repo_bytes: number,
 *     free_bytes: number}} NodeInfo
 * @typedef {{name: string, name_hex?: string, name_escaped?: string}} Named
 * @typedef {{path: string, path_escaped?: string}} Placed
 * @typedef {Named & {id: string, status: string, direction: string, role: string, protocol: string,
 *     peer: string, root: string, bytes: number, total_bytes: ?number, route: ?string,
 *     wire_bytes: number, restarts: number, created: string, finished: ?string,
 *     deadline: ?string, waiting_on: ?string, condition: ?string, cause: ?string, next: ?string,
 *     error: ?Failure, node: ?string}} Transfer
 * @typedef {{host: string, peer: ?string, version: string, last_heard: string, live: boolean,
 *     this: boolean, transfers: Counts}} FleetNode
 * @typedef {{time: string, event: string, message: string}} TimelineEntry
 * @typedef {Placed & {id: number, root: string, waiting_on: string, transfer: ?string,
 *     age_ms: number, sent_bytes: number, received_bytes: number}} PeerRequest
 * @typedef {Traffic & {peer: string, condition: string, cause: ?string, addresses: string[],
 *     route: ?string, last_heard: ?string, transfers: Counts}} Peer
 * @typedef {Placed & {cid: string, origin: string, bytes: ?number, complete: ?boolean,
 *     private: boolean, created: ?string, name: ?string, sequence: ?number}} Root
 * @typedef {{label: string, peer: ?string, created: string, expires: ?string, expired: boolean,
 *     served: boolean}} Grant
 * @typedef {{subject: string, roots: Root[], access: ?Access, grants: Grant[], command: ?string,
 *     ticket?: ?string}} Share
 * @typedef {Named & {cid: string, type: string, size: ?number, claimed_bytes: ?number}} Entry
 * @typedef {Placed & {number: number, bytes: number, total_bytes: ?number, finished: boolean,
 *     subjects: string[], warnings: string[], error: ?Failure}} Import
 * @typedef {{severity: string, message: string, remedy: string}} Finding
 */

const answerTimeout = 10_000;

class Unauthorized extends Error {}
// The request may or may not have reached the daemon.
class NoAnswer extends Error {}
class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * @param {string} path
 * @param {RequestInit} options
 */
async function send(path, options) {
  const token = sessionStorage.getItem('token') ?? '';
  // fetch() throws at anything else, as if the daemon were down.
  if (!/^[ -~]+$/.test(token)) throw new Unauthorized('the token was refused');
  const headers = {Authorization: `Bearer ${token}`};
  const response = await fetch(`api/v1/${path}`, {...options, headers}).catch(noAnswer);
  if (response.status === 401) throw new Unauthorized('the token was refused');
  if (response.ok) return response;
  // A proxy's own error is not JSON.
  throw new Refusal(response.status, (await response.json().catch(noAnswer)).error.message);
}

/** @return {never} */
function noAnswer() {
  throw new NoAnswer('the daemon did not answer');
}

/** @param {number} milliseconds */
function deadline(milliseconds) {
  const controller = new AbortController();
  setTimeout(() => controller.abort(), milliseconds);
  return controller.signal;
}

/** @param {string} path */
async function ask(path, timeout = answerTimeout) {
  return (await send(path, {signal: deadline(timeout)})).json().catch(noAnswer);
}

/**
 * Gives null where ask() would say that there is no such thing.
 * @param {string} path
 */
function askIfThere(path) {
  return ask(path).catch(error => {
    if (error instanceof Refusal && error.status === 404) return null;
    throw error;
  });
}

/**
 * @param {string} path
 * @param {object} body
 */
async function post(path, body = {}) {
  const signal = deadline(answerTimeout);
  const response = await send(path, {method: 'POST', body: JSON.stringify(body), signal});
  return response.json().catch(noAnswer);
}

/**
 * Empty values are left out, because the API refuses them.
 * @param {Record<string, string|number>} values
 */
function queryOf(values) {
  const given = Object.entries(values).filter(([, value]) => value !== '');
  return String(new URLSearchParams(given.map(([name, value]) => [name, String(value)])));
}

/**
 * Returns when the stream ends. EventSource cannot send a token, so this reads it by hand.
 * @param {AbortSignal} signal
 * @param {(name: string, data: any) => void} onEvent
 */
async function readEvents(signal, onEvent) {
  const {body} = await send('events', {signal});
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  let unread = '';
  for (let part = await reader?.read(); part && !part.done; part = await reader?.read()) {
    const events = (unread + part.value).split('\n\n');
    unread = events.pop() ?? '';
    for (const event of events) {
      const [, name, data] = event.match(/^event: (.*)\ndata: (.*)$/) ?? [];
      if (name) onEvent(name, JSON.parse(data));
    }
  }
}
