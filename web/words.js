// The API's codes, in words.

/** @type {Record<string, Record<string, string>>} */
const words = {
  waitingOn: {
    decision: 'our decision on whether to answer it',
    slot: 'its turn',
    budget: 'the peer and the network, to take what we have sent',
    peer_credit: 'the peer and the network, to take what we have sent',
    disk: 'our disk',
    pause: 'us, since it is paused here',
    peer: 'the peer',
    network: 'the network, to carry the last bytes',
    connection: 'a connection',
    backoff: 'its next attempt',
    acceptance: 'the peer, to accept it',
    peer_queue: 'its turn at the peer',
    peer_pause: 'the peer, which has paused it',
    voucher: 'a voucher',
    restart: 'the peer, to restart it',
    completion: 'the peer, to confirm it',
    daemon: 'a daemon to run it',
    rate_limit: 'our rate limit',
    search: 'a provider',
  },
  event: {
    Open: 'Opened',
    Accept: 'Accepted',
    Restart: 'Restarted',
    Cancel: 'Cancelled',
    Error: 'Failed',
    CleanupComplete: 'Closed',
    NewVoucher: 'A voucher was sent',
    NewVoucherResult: 'A voucher was answered',
    PauseInitiator: 'Paused by the side that opened it',
    ResumeInitiator: 'Resumed by the side that opened it',
    PauseResponder: 'Paused by the side that accepted it',
    ResumeResponder: 'Resumed by the side that accepted it',
    FinishTransfer: 'All data has moved',
    ResponderCompletes: 'The peer has confirmed it',
    ResponderBeginsFinalization: 'The peer wants a last voucher',
    BeginFinalizing: 'We want a last voucher',
    Disconnected: 'The connection was lost',
    Complete: 'Completed',
    SendDataError: 'Sending stopped',
    ReceiveDataError: 'Receiving stopped',
    SetDataLimit: 'A limit on its data was set',
    SetRequiresFinalization: 'A last voucher became a condition',
    DataLimitExceeded: 'The limit on its data was reached',
    TransferInitiated: 'Data began to move',
  },
  protocol: {
    auto: 'whatever its providers speak',
    graphsync: 'GraphSync',
    'data-transfer': 'a data-transfer channel',
    filecoin: 'a Filecoin retrieval',
    http: 'HTTP',
    bitswap: 'Bitswap',
  },
  route: {direct: 'directly', relayed: 'through a relay'},
  origin: {added: 'Added', served: 'Served', fetched: 'Fetched', pushed: 'Pushed here'},
  reach: {
    public: 'The internet',
    relay: 'The internet, through a relay',
    private: 'The local network',
    loopback: 'This machine only',
  },
};

/**
 * A later daemon may have codes that this page does not.
 * @param {string} kind
 * @param {string} code
 */
function inWords(kind, code) {
  return words[kind][code] ?? code.replaceAll('_', ' ');
}

/** @param {Access} access */
function whoMayFetch({open, peers, tokens}) {
  if (open) return 'anyone who reaches this node';
  const listed = peers.length > 0 ? [`the ${countOf(peers.length, 'peer')} on the allow list`] : [];
  return [...listed, ...(tokens > 0 ? ['whoever has a token'] : [])].join(', and ') || 'nobody';
}
