// The admin API, as docs/openapi.yaml describes it.

/**
 * @typedef {Record<string, number>} Counts
 * @typedef {{queued_bytes: number, sent_bytes: number, received_bytes: number,
 *     backlog_bytes: number, requests: {incoming: number, outgoing: number}}} Traffic
 * @typedef {Traffic & {time: string, connections: number, statuses: Counts,
 *     conditions: Counts}} Stats
 * @typedef {{id: string, status: string, direction: string, role: string, protocol: string,
 *     peer: string, root: string, name: string, bytes: number, total_bytes: ?number,
 *     wire_bytes: number, restarts: number, created: string, finished: ?string,
 *     deadline: ?string, waiting_on: ?string, condition: ?string, cause: ?string, next: ?string,
 *     error: ?{code: string, message: string}}} Transfer
 * @typedef {{time: string, event: string, message: string}} TimelineEntry
 * @typedef {{id: number, root: string, state: string, waiting_on: string, transfer: ?string,
 *     age_ms: number, path: string, sent_bytes: number, received_bytes: number}} PeerRequest
 * @typedef {Traffic & {peer: string, condition: string, cause: ?string, addresses: string[],
 *     silent_ms: ?number, transfers: Counts}} Peer
 * @typedef {{cid: string, origin: string, bytes: ?number, complete: ?boolean, path: string}} Root
 */

class Unauthorized extends Error {}

/** @param {string} path */
async function send(path, method = 'GET') {
  const headers = {Authorization: `Bearer ${sessionStorage.getItem('token') ?? ''}`};
  const response = await fetch(`api/v1/${path}`, {method, headers});
  if (response.status === 401) throw new Unauthorized();
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

/** @param {string} path */
async function ask(path, method = 'GET') {
  return (await send(path, method)).json();
}

/**
 * Returns when the stream ends. EventSource cannot send a token, so this reads it by hand.
 * @param {(name: string, data: any) => void} onEvent
 */
async function readEvents(onEvent) {
  const {body} = await send('events');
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
