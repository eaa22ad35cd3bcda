// One root or name: who may fetch it, how, and what is in it.

/**
 * @param {string} subject
 * @param {Child} text
 */
function shareLink(subject, text, query = '') {
  return element('a', {href: `#/shares/${subject}${query && '?' + query}`}, text);
}

/** @param {Share} share */
function titleOf({subject, roots}) {
  return subject.startsWith('@') ? subject : lastPartOf(pathIn(roots[0])) || tailOf(subject);
}

/**
 * @param {Share} share
 * @return {{badge: HTMLElement, whom: string}}
 */
function audienceOf({access, grants, roots}) {
  const labels = grants.filter(one => one.served).map(one => one.label);
  const granted = labels.length > 3 ? countOf(labels.length, 'grant') : labels.join(', ');
  const isPrivate = roots.some(one => one.private);
  if (access && whoMayFetch(access) !== 'nobody') {
    const whom =
      whoMayFetch(access) + (isPrivate ? ', as a part of a root that is not private' : '');
    const also = granted && !access.open ? `, and the holders of ${granted}` : '';
    return {
      badge: access.open ? badge('paused', 'open') : badge('moving', 'restricted'),
      whom: whom + also
    };
  }
  if (granted) return {badge: badge('moving', 'private'), whom: `the holders of ${granted}`};
  let whom = 'nobody, since the daemon serves only the paths that it was started with';
  if (access) whom = 'nobody, since the allow list is empty';
  if (isPrivate && grants.every(one => one.expired))
    whom = 'nobody, since it is private and has no grant';
  if (roots.every(one => one.origin === 'fetched' || (one.origin === 'pushed' && one.path)))
    whom = 'nobody, until you add its path';
  return {badge: badge('idle', 'not offered'), whom};
}

/** @param {Share} share */
async function removeShare(share) {
  const warning = element(
    'p', {}, 'It is served no more. Your files stay, and “dagferry gc” gives the repo’s space back.'
  );
  const title = `Remove ${titleOf(share)}?`;
  const remove = () => post(`shares/${share.subject}/remove`);
  if (!await askAndAct({title, content: [warning], confirm: 'Remove', keep: 'Keep it'}, remove))
    return;
  tell(`Removed ${titleOf(share)}.`);
  location.replace('#/shares');
}

/** @param {Share} share */
async function grantAccess({subject, roots}) {
  const warning = 'This makes it private for good. Whoever has no grant can no longer fetch it.';
  const content = [
    ...(roots.some(one => one.private) ? [] : [element('p', {class: 'error'}, warning)]),
    field(
      'Label', textInput('label', {required: ''}),
      'Your name for this grant, such as the partner’s.'
    ),
    field('Peer ID', textInput('peer'), 'Without one, the grant is for whoever has its ticket.'),
    field(
      'Expires',
      choice(
        'expires_in',
        [
          ['Never', ''], ['In an hour', '1h'], ['In a day', '24h'], ['In a week', '7d'],
          ['In 30 days', '30d']
        ]
      )
    ),
  ];
  const what = subject.startsWith('@') ? {name: subject} : {root: subject};
  /** @type {?{label: string, ticket: string, served: boolean, warnings: string[]}} */
  const granted = await askAndAct(
    {title: 'Grant access', content, confirm: 'Grant'},
    values => post('grants', {...what, ...values})
  );
  if (!granted) return;
  const notServed = 'the ticket works once the daemon runs without paths, or with this one';
  const warnings = [...granted.warnings, ...(granted.served ? [] : [notServed])];
  await runDialog(
    `The ticket for ${granted.label}`,
    dialog =>
      [element('p', {}, 'Copy it now, because it is not shown again.'),
       copyable('the ticket', `dagferry get ${granted.ticket}`), element('output'),
       ...warnings.map(text => element('p', {class: 'error'}, asSentence(text))),
       element('div', {class: 'actions'}, closeButton(dialog, 'Done'))]
  );
}

/** @param {string} label */
function revokeGrant(label) {
  const warning =
    element('p', {}, 'Its ticket stops working, and its transfers end. The root stays private.');
  return askAndAct(
    {title: `Revoke ${label}?`, content: [warning], confirm: 'Revoke', keep: 'Keep it'},
    () => post(`grants/${encodeURIComponent(label)}/revoke`)
  );
}

/** @type {Column<Grant>[]} */
const grantColumns = [
  {
    title: 'Grant',
    style: 'what',
    cell:
      ({label, peer}) => [label, under('for ', peer ? sourceText(peer) : 'whoever has its ticket')]
  },
  {
    title: 'State',
    style: 'state',
    cell: ({served, expired}
    ) => [served ? badge('moving', 'in force') : badge('idle', expired ? 'expired' : 'not offered')]
  },
  {title: 'Made', style: 'fact', cell: ({created}) => [formatTime(created)]},
  {title: 'Expires', style: 'fact', cell: ({expires}) => [expires ? formatTime(expires) : 'never']},
  {
    title: 'Controls',
    style: 'controls',
    cell: ({label}) =>
      [element('div', {class: 'actions'}, actionButton('Revoke', label, () => revokeGrant(label)))]
  },
];

/** @param {Root} root */
function sizeOf({bytes, complete}) {
  return (bytes === null ? '–' : formatSize(bytes)) + (complete === false ? ', partial' : '');
}

/** @type {Column<Root>[]} */
const versionColumns = [
  {
    title: 'Version',
    style: 'what',
    cell: ({cid, sequence}) => [`Version ${sequence}`, under(shareLink(cid, mono(cid)))]
  },
  {title: 'Date', style: 'fact', cell: ({created}) => [created ? formatTime(created) : '']},
  {title: 'Size', style: 'fact number', cell: root => [sizeOf(root)]},
];

/** @param {Share} share */
function shareSummary(share) {
  const [root] = share.roots;
  const places =
    (root.name ? [root] : share.roots)
      .map(
        one => element(
          'div', {}, inWords('origin', one.origin),
          one.created ? ` on ${formatTime(one.created)}` : '', under(pathText(pathIn(one)))
        )
      );
  return details([
    ['Offered to', audienceOf(share).whom],
    ['Root', mono(root.cid)],
    ['Version', root.name && `${root.sequence} of @${root.name}`],
    ['Size', root.bytes === null ? null : sizeOf(root)],
    ['Origin', element('div', {}, ...places)],
  ]);
}

/** @param {Share} share */
function waysToFetch({command, ticket, grants}) {
  if (command && ticket) {
    return [
      element('p', {}, 'On the other machine, run:'), copyable('the command', command),
      element('p', {}, 'Or run this, whose ticket has all of this node’s addresses:'),
      copyable('the ticket', `dagferry get ${ticket}`)
    ];
  }
  const advice = grants.some(one => one.served) ?
    'A grant’s ticket is shown only when the grant is made. For a new ticket, make another.' :
    'There is no command while nobody may fetch it.';
  return [element('p', {class: 'quiet'}, advice)];
}

// A folder's entries. The URL has its path in hexadecimal, because names need not be UTF-8.
class Contents {
  /** @param {string} subject */
  constructor(subject) {
    this.subject = subject;
    this.path = viewValue('in').split('-').filter(Boolean);
    this.pager = new Pager();
    this.shown = '';
    this.trail = element('nav', {class: 'trail', 'aria-label': 'Folders'});
    /** @type {Column<Entry & {key: string}>[]} */
    const columns = [
      {title: 'Name', style: 'what', cell: entry => [this.nameCell(entry)]},
      {title: 'Kind', style: 'fact', cell: ({type}) => [type === 'other' ? 'linked data' : type]},
      {
        title: 'Size',
        style: 'fact number',
        cell: ({size, claimed_bytes}
        ) => [size ?? claimed_bytes].map(bytes => bytes === null ? '–' : formatSize(bytes))
      },
    ];
    /** @type {LiveTable<Entry & {key: string}>} */
    this.table = new LiveTable('entries', columns, ({key}) => key);
    this.node = card('Contents', [this.trail], this.table.node, this.pager.node);
  }

  /**
   * @param {string[]} path
   * @param {Child} text
   */
  linkTo(path, text) {
    return shareLink(this.subject, text, queryOf({in : path.join('-')}));
  }

  /** @param {Entry} entry */
  nameCell(entry) {
    const text = pathText(nameIn(entry) || tailOf(entry.cid));
    const bytes = [...new TextEncoder().encode(entry.name)];
    const hex = entry.name_hex ?? bytes.map(byte => byte.toString(16).padStart(2, '0')).join('');
    return ['folder', 'other'].includes(entry.type) && hex ?
      this.linkTo([...this.path, hex], text) :
      text;
  }

  /** @param {Share} share */
  async refresh(share) {
    const page = queryOf(this.pager.query());
    // What lies under a CID never changes.
    const wanted = `${share.roots[0].cid} ${page}`;
    if (wanted === this.shown) return;
    const path =
      this.path.map(hex => hex.replace(/[^0-9a-f]/g, '').replace(/../g, '%$&')).join('/');
    /** @type {{total: number, entries: Entry[], path: string, path_escaped?: string}|Refusal} */
    const answer = await ask(`shares/${share.subject}/entries?${page}${path && '&path=' + path}`
    ).catch(error => {
      if (error instanceof Refusal) return error;
      throw error;
    });
    const names = [
      titleOf(share),
      ...(answer instanceof Refusal ? [] : pathIn(answer).split('/').filter(Boolean))
    ];
    patch(
      this.trail,
      names.flatMap(
             (name, at) => [' / ', this.linkTo(this.path.slice(0, at), pathText(name))]
      ).slice(1)
    );
    if (answer instanceof Refusal) return this.table.show([], asSentence(answer.message));
    this.pager.setTotal(answer.total);
    this.table.view = '';
    // The links of a block need have no names, nor distinct ones.
    const labels = answer.entries.map(nameIn);
    const keys = labels.map((label, at) => labels.indexOf(label) < at ? `${label}/${at}` : label);
    const entries = answer.entries.map((entry, at) => ({...entry, key: keys[at]}));
    await this.table.show(entries, 'It is empty.');
    this.shown = wanted;
  }
}

/**
 * @param {string} subject
 * @return {Page}
 */
function sharePage(subject) {
  const title = element('div', {class: 'title'});
  const summary = element('div');
  const ways = element('div');
  const granting = element('div', {class: 'actions'});
  const grants = new LiveTable('grants', grantColumns, ({label}) => label);
  const versions = new LiveTable('versions', versionColumns, ({sequence}) => String(sequence));
  const versionsCard = card('Versions', [], versions.node);
  versionsCard.hidden = !subject.startsWith('@');
  const contents = new Contents(encodeURIComponent(subject).replace('%40', '@'));
  const refresh = async () => {
    /** @type {?Share} */
    const share = await askIfThere(`shares/${encodeURIComponent(subject)}`);
    if (!share)
      throw new Error(`this node has no root or name ${subject}. It may have been removed`);
    const name = titleOf(share);
    const remove =
      element('div', {class: 'actions'}, actionButton('Remove', name, () => removeShare(share)));
    patch(title, [heading(pathText(name)), audienceOf(share).badge, remove]);
    patch(summary, [shareSummary(share)]);
    patch(ways, waysToFetch(share));
    patch(granting, [actionButton('Grant access', '', () => grantAccess(share))]);
    await grants.show(
      share.grants, 'There are no grants. A grant gives one partner a ticket of their own.'
    );
    if (!versionsCard.hidden) await versions.show(share.roots);
    await contents.refresh(share);
  };
  const cards =
    element('div', {class: 'row'}, card('Summary', [], summary), card('Fetch it', [], ways));
  return {
    nodes: [title, cards, contents.node, card('Grants', [granting], grants.node), versionsCard],
    refresh
  };
}
